package io.gpuguard.executor;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.commons.lang3.StringUtils.repeat;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import ai.rapids.cudf.Exceptions;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Summary;
import io.gpuguard.support.Threads;
import io.gpuguard.task.Failure;
import io.gpuguard.task.RunningTasks;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskContext$;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.rdd.InputFileBlockHolder;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * The hooks, the gate and the incident that they lead to. Held threads stay held: they are daemons.
 */
class EvidenceTest {
  private final SparkConf conf = new SparkConf(false).set("spark.gpuGuard.native.dir", "/dev/null");
  private final List<String> logs = new ArrayList<>();
  private final ThisExecutor executor = new ThisExecutor(withNoDriver(conf), () -> logs);
  private final Verdict verdict = executor.verdict;
  private final RunningTasks tasks = executor.tasks;
  private final Gate gate = executor.gate;
  private final TaskHooks hooks = new TaskHooks(executor);

  private static PluginContext withNoDriver(SparkConf conf) {
    Map<String, Object> answers = new HashMap<>();
    answers.put("conf", conf);
    answers.put("executorID", "1");
    answers.put("resources", Collections.emptyMap());
    return (PluginContext)
        Proxy.newProxyInstance(
            EvidenceTest.class.getClassLoader(),
            new Class<?>[] {PluginContext.class},
            (proxy, method, arguments) -> answers.get(method.getName()));
  }

  private Incident gather() {
    return executor.evidence.gather(verdict, Threads.now() + 30_000);
  }

  private static Thread held(Runnable work) {
    Thread thread = Threads.start("test", work);
    await().until(() -> thread.getState() == Thread.State.WAITING && inGate(thread));
    return thread;
  }

  private static boolean inGate(Thread thread) {
    return Arrays.toString(thread.getStackTrace()).contains("Gate.pass");
  }

  /** Starts a task, and runs the rest of it once the gate has closed. */
  private Thread running(Consumer<TaskContext> rest) {
    int before = tasks.latestFirst().size();
    Thread thread =
        Threads.start(
            "test",
            () -> {
              TaskContext context = TaskContext$.MODULE$.empty();
              hooks.started(context);
              verdict.await();
              rest.accept(context);
            });
    await().until(() -> tasks.latestFirst().size() > before);
    return thread;
  }

  @Test
  void theGateHoldsEveryTaskAndLaterErrorsAreOnlyCounted() {
    List<Thread> threads = new ArrayList<>();
    threads.add(running(context -> hooks.succeeded()));
    threads.add(running(context -> context.markTaskFailed(new Exception("derived"))));
    threads.add(running(context -> context.markTaskFailed(Exceptions.fatal(719))));
    threads.add(
        held(
            () -> {
              TaskContext context = TaskContext$.MODULE$.empty();
              hooks.started(context);
              InputFileBlockHolder.set("already read", 0, 1);
              InputFileBlockHolder.unset();
              context.markTaskFailed(new Exception(Exceptions.fatal(700)));
            }));
    threads.add(held(() -> hooks.started(TaskContext$.MODULE$.empty())));
    threads.forEach(Thread::interrupt);
    await()
        .until(
            () -> threads.stream().allMatch(thread -> !thread.isInterrupted() && inGate(thread)));

    Incident incident = gather();
    assertThat(incident.cudaCode).isEqualTo(700);
    assertThat(incident.tasks.get(0).inputFile).isEqualTo("already read");
    assertThat(incident.derivedErrors).isEqualTo(2);
    assertThat(incident.tasks)
        .extracting(task -> task.reporter)
        .containsExactly(true, false, false, false);
    assertThat(incident.exception.stack)
        .startsWith("ai.rapids.cudf.CudaFatalException: fatal")
        .contains("Thrown with: java.lang.Exception");
    assertThat(Json.write(incident)).doesNotContain("\"derived\"", "(719)", "LAUNCH_FAILED");
  }

  @Test
  void theWatchdogsVerdictWaitsForTheTaskThatIsStillUnwinding() throws Exception {
    CountDownLatch unwound = new CountDownLatch(1);
    running(
        context -> {
          Threads.await(unwound, Threads.now() + 60_000);
          context.markTaskFailed(new Exception("late"));
        });
    verdict.reach(Detection.WATCHDOG, 700, null);
    FutureTask<Incident> incident = new FutureTask<>(this::gather);
    Thread halting = Threads.start("test", incident);
    await()
        .until(
            () ->
                incident.isDone()
                    || Arrays.toString(halting.getStackTrace()).contains("awaitRoot"));
    unwound.countDown();
    assertThat(incident.get().exception.message).isEqualTo("late");
    assertThat(incident.get().tasks.get(0).reporter).isTrue();
  }

  @Test
  void aSecretThatALaterPluginSetsOrRotatesIsMasked() {
    verdict.reach(Detection.WATCHDOG, 700, null);
    conf.set("spark.later.token", "hunter2hunter2");
    logs.add("ERROR refused hunter2hunter2");
    assertThat(gather().recentLogs).containsExactly("ERROR refused *********(redacted)");

    conf.set("spark.later.token", "swordfish");
    logs.add("ERROR refused swordfish");
    assertThat(gather().recentLogs).hasSize(2).containsOnly("ERROR refused *********(redacted)");
  }

  @Test
  void noVerdictIsReachedOnceItIsRetired() {
    verdict.retire();
    verdict.reach(Detection.WATCHDOG, 700, null);
    assertThat(verdict.await()).isFalse();
  }

  @Test
  void anExceptionThatCannotBeReadIsStillNamed() {
    verdict.reach(
        Detection.PROBE,
        700,
        new Failure(
            new Exception() {
              @Override
              public String getMessage() {
                throw new AssertionError();
              }

              @Override
              public StackTraceElement[] getStackTrace() {
                return null;
              }
            },
            null));
    assertThat(gather().exception.message).isEqualTo("(unreadable: java.lang.AssertionError)");
  }

  @ParameterizedTest
  @CsvSource({
    "PROBE, 1, x",
    "PROBE, 12, \"",
    "PROBE, 300, 語",
    "HANG, 12, 😀",
    "HANG, 128, \\",
    "HANG, 300, \033"
  })
  void staysWithinItsLimitsWhateverTheJobHolds(Detection detection, int running, String filler)
      throws Exception {
    String huge = repeat(filler + "é", 100_000);
    conf.setAppName(huge).set("spark.app.id", huge);
    logs.addAll(Collections.nCopies(5, huge));
    CountDownLatch reading = new CountDownLatch(running);
    for (int i = 0; i < running; i++) {
      int stage = i;
      Threads.start(
          "test",
          () -> {
            InputFileBlockHolder.unset();
            hooks.started(taskOfStage(stage, huge));
            InputFileBlockHolder.set(huge, 0, 1);
            reading.countDown();
            verdict.await();
            gate.pass();
          });
    }
    reading.await();
    Throwable chain = null;
    for (int i = 0; i < 100; i++) {
      chain = new Exception(huge, chain);
      chain.setStackTrace(
          Collections.nCopies(2000, new StackTraceElement(huge, "m", "f", 1))
              .toArray(new StackTraceElement[0]));
    }
    verdict.reach(detection, 700, new Failure(chain, null));

    Incident incident = gather();
    // The probe has a short limit of its own, which a pause for this much garbage can pass.
    incident.missing.remove("probe");
    assertThat(incident.missing).containsOnlyKeys("rmm", "health");
    assertThat(incident.tasks.size() + incident.tasksOmitted).isEqualTo(running);
    assertThat(incident.tasks).allMatch(task -> task.inputFile != null);
    assertThat(incident.recentLogs).hasSize(5).allMatch(line -> line.length() <= 512);
    // The margin is for NVML's figures and for larger task numbers.
    assertThat(Json.MAPPER.writeValueAsBytes(incident).length).isLessThan(64 * 1024 - 6000);
    assertThat(Summary.of(incident).getBytes(UTF_8).length).isLessThanOrEqualTo(8192);
  }

  private static TaskContext taskOfStage(int stage, String text) {
    TaskContext task = TaskContext$.MODULE$.empty();
    try {
      FieldUtils.getField(task.getClass(), "stageId", true).setInt(task, stage);
    } catch (IllegalAccessException e) {
      throw new AssertionError(e);
    }
    Stream.of("spark.jobGroup.id", "spark.job.description", "callSite.short", "spark.job.tags")
        .forEach(key -> task.getLocalProperties().setProperty(key, text));
    return task;
  }
}
