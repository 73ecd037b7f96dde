package io.gpuguard.it.scenario;

import static java.util.stream.Collectors.toList;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.remote.Act;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.spark.api.java.JavaFutureAction;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * Which tasks of a halted executor stop, and which finish. The drain's time-out is so long that no
 * test could wait for it.
 */
class StoppingIT extends SharedCluster {
  private static final Object MONITOR = new Object();
  private static final Semaphore PERMIT = new Semaphore(1);
  private static final BlockingQueue<String> MODELS =
      new ArrayBlockingQueue<>(1, false, Arrays.asList("model"));

  private Marks marks;

  @BeforeAll
  static void start() throws IOException {
    cluster = new Cluster(1, 6).draining("1h").start();
  }

  @BeforeEach
  void theExecutorIsUp() {
    cluster.awaitExecutors(1);
    marks = cluster.marks();
  }

  /** A job of one task, which does this in its first attempt. It has started when this returns. */
  private JavaFutureAction<Void> neighbour(String name, Act firstAttempt) throws Exception {
    Marks shared = marks;
    JavaFutureAction<Void> job =
        cluster
            .numbers(1)
            .foreachAsync(
                i -> {
                  if (shared.set(name)) {
                    firstAttempt.run();
                  } else {
                    shared.set(name + " again");
                  }
                });
    marks.await(name);
    return job;
  }

  @Test
  @Tag("promise")
  void neighboursThatWaitForTheirOwnSocketFutureOrSleepFinish() throws Exception {
    Marks shared = marks;
    Act longerThanAnyStuckThreadIsGiven =
        () -> {
          shared.await("halted");
          Faults.workFor(2500);
        };
    List<Future<?>> jobs = new ArrayList<>();
    try (ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      int port = server.getLocalPort();
      jobs.add(
          neighbour(
              "socket",
              () -> new Socket(InetAddress.getLoopbackAddress(), port).getInputStream().read()));
      jobs.add(neighbour("sleep", longerThanAnyStuckThreadIsGiven));
      jobs.add(
          neighbour(
              "latch",
              () -> {
                CountDownLatch acknowledged = new CountDownLatch(1);
                Executors.newSingleThreadExecutor()
                    .submit(
                        () -> {
                          longerThanAnyStuckThreadIsGiven.run();
                          acknowledged.countDown();
                          return 1;
                        })
                    .isDone();
                acknowledged.await();
              }));
      jobs.add(
          neighbour(
              "future",
              () ->
                  Executors.newSingleThreadExecutor()
                      .submit(
                          () -> {
                            longerThanAnyStuckThreadIsGiven.run();
                            return 1;
                          })
                      .get(1, TimeUnit.MINUTES)));
      JavaFutureAction<Void> faulty = neighbour("fault", Faults::killAndFail);
      Cluster.await().until(() -> !cluster.seen.incidents.isEmpty());
      marks.set("halted");
      jobs.get(1).get();
      server.accept().close();
      faulty.get();
      assertThat(cluster.assertOneCleanHalt().get("jobsThatMayHaveSentRowsTwice"))
          .hasToString(faulty.jobIds().toString());
    }
    assertThat(jobs).allMatch(Future::isDone);
    assertThat(Arrays.asList("socket", "sleep", "latch", "future"))
        .noneMatch(name -> marks.isSet(name + " again"));
    JsonNode drain = cluster.awaitDrain("nothing_to_hand_on");
    assertThat(drain.get("stayedMillis").asLong()).isGreaterThan(2000);
    assertThat(drain.get("tasksFinished").asInt()).isEqualTo(4);
    assertThat(drain.get("jobsOfStoppedTasks")).isEmpty();
  }

  @Test
  void neighboursThatWaitBehindTheHeldCallAreStoppedAndTheirJobsNamed() throws Exception {
    Marks shared = marks;
    Map<String, Act> waits = new LinkedHashMap<>();
    waits.put("driver's lock", Faults::useGpu);
    waits.put(
        "monitor",
        () -> {
          synchronized (MONITOR) {
            shared.set("went on");
          }
        });
    waits.put("permit", () -> PERMIT.acquire());
    waits.put("pool of models", () -> MODELS.take());
    List<JavaFutureAction<Void>> jobs = new ArrayList<>();
    for (Map.Entry<String, Act> wait : waits.entrySet()) {
      Act waiting = wait.getValue();
      jobs.add(
          neighbour(
              wait.getKey(),
              () -> {
                shared.await("halted");
                waiting.run();
                shared.set("went on");
              }));
    }
    neighbour(
        "fault",
        () -> {
          PERMIT.acquire();
          MODELS.take();
          synchronized (MONITOR) {
            Faults.killAndFail();
          }
        });
    Cluster.await().until(() -> !cluster.seen.incidents.isEmpty());
    marks.set("halted");

    for (Future<?> job : jobs) {
      job.get();
    }
    cluster.assertOneCleanHalt();
    assertThat(marks.isSet("went on")).isFalse();
    assertThat(cluster.awaitDrain("nothing_to_hand_on").get("jobsOfStoppedTasks"))
        .extracting(JsonNode::asInt)
        .containsAll(jobs.stream().map(job -> job.jobIds().get(0)).collect(toList()));
  }

  /** Each gives up on what the held task has, and would then write a NULL. */
  enum GivingUp {
    POLLING_A_POOL,
    TRYING_A_PERMIT_AGAIN_AND_AGAIN,
    AWAITING_A_FUTURE_THAT_WAITS_FOR_THE_POOL;

    boolean succeeds() throws Exception {
      if (this == POLLING_A_POOL) {
        return MODELS.poll(300, TimeUnit.MILLISECONDS) != null;
      }
      if (this == TRYING_A_PERMIT_AGAIN_AND_AGAIN) {
        for (int i = 0; i < 20; i++) {
          if (PERMIT.tryAcquire(20, TimeUnit.MILLISECONDS)) {
            return true;
          }
        }
        return false;
      }
      try {
        return Executors.newSingleThreadExecutor().submit(MODELS::take).get(1, TimeUnit.SECONDS)
            != null;
      } catch (TimeoutException tooSlow) {
        return false;
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  void aNeighbourThatTimesOutOnWhatTheHeldTaskHasReturnsNoNull(GivingUp way) throws Exception {
    Marks shared = marks;
    JavaFutureAction<List<Long>> job =
        cluster
            .numbers(1)
            .map(
                i -> {
                  if (!shared.set("first")) {
                    return 7L;
                  }
                  shared.await("halted");
                  return way.succeeds() ? Long.valueOf(7) : null;
                })
            .collectAsync();
    marks.await("first");
    neighbour(
        "fault",
        () -> {
          PERMIT.acquire();
          MODELS.take();
          Faults.killAndFail();
        });
    Cluster.await().until(() -> !cluster.seen.incidents.isEmpty());
    marks.set("halted");

    assertThat(job.get()).containsExactly(7L);
    cluster.assertOneCleanHalt();
  }

  @Test
  void aResultIsRefusedWhileAThreadThatTheTaskGaveUpOnIsStuck() throws Exception {
    Marks shared = marks;
    JavaFutureAction<List<Long>> job =
        cluster
            .numbers(1)
            .map(
                i -> {
                  if (!shared.set("first")) {
                    return 7L;
                  }
                  shared.await("halted");
                  try {
                    return CompletableFuture.supplyAsync(() -> Faults.compute(7))
                        .get(20, TimeUnit.MILLISECONDS);
                  } catch (TimeoutException tooSlow) {
                    return null;
                  }
                })
            .collectAsync();
    marks.await("first");
    neighbour("fault", Faults::killAndFail);
    Cluster.await().until(() -> !cluster.seen.incidents.isEmpty());
    marks.set("halted");

    assertThat(job.get()).containsExactly(7L);
    cluster.assertOneCleanHalt();
  }

  @Test
  void aFaultOnAThreadOfNoTaskStopsEveryTask() throws Exception {
    JavaFutureAction<Void> innocent = neighbour("innocent", () -> Faults.workFor(Long.MAX_VALUE));
    neighbour("fault", () -> CompletableFuture.runAsync(Faults::killAndFail).get());

    innocent.get();
    assertThat(cluster.assertOneCleanHalt().get("jobsThatMayHaveSentRowsTwice")).hasSize(2);
  }
}
