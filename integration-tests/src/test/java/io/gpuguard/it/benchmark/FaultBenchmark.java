package io.gpuguard.it.benchmark;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Processes;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.RapidsHook;
import io.gpuguard.shim.Shim;
import io.gpuguard.simulated.SimulatedNvml;
import io.gpuguard.simulated.Workload;
import java.io.File;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** The same faults under each subject, a new application for each sample, interleaved. */
@Timeout(value = 2, unit = TimeUnit.HOURS)
class FaultBenchmark {
  private static final int ROUNDS = Integer.getInteger("rounds", 3);
  private static final String SUBJECTS = System.getProperty("subjects", ".*");
  private static final long TASK_MILLIS = 500;

  enum Subject {
    STOCK,
    EXCLUDE_ON_FAILURE,
    SPARK_RAPIDS,
    GUARD,
    /** The task calls _exit itself: what the kernel takes to end a JVM, and so the floor. */
    BARE_EXIT
  }

  enum Shape {
    FATAL_EXCEPTION,
    OTHER_EXCEPTION,
    SWALLOWED,
    GPU_STAYS_BROKEN
  }

  private final Figures figures = new Figures();

  @Test
  void compare() throws Exception {
    for (int round = 0; round < 2 * ROUNDS + 1; round++) {
      for (Shape shape : Shape.values()) {
        for (Subject subject : Subject.values()) {
          // The race between the exits is cheap to repeat, and needs the samples.
          boolean race =
              shape == Shape.FATAL_EXCEPTION && subject.compareTo(Subject.SPARK_RAPIDS) >= 0;
          if (subject.name().matches(SUBJECTS)
              && (race || (round < ROUNDS && subject != Subject.BARE_EXIT))) {
            sample(shape, subject);
          }
        }
      }
    }
    Figures.print(
        "| Fault | Subject | Jobs finished | Tasks charged | Executors lost | Process gone, ms |",
        "|---|---|---|---|---|---|");
    for (Shape shape : Shape.values()) {
      for (Subject subject : Subject.values()) {
        String key = shape + " " + subject;
        if (figures.count(key + " finished") > 0) {
          Figures.print(
              "| "
                  + shape
                  + " | "
                  + subject
                  + " | "
                  + figures.sum(key + " finished")
                  + " of "
                  + figures.count(key + " finished")
                  + " | "
                  + figures.spread(key + " charged")
                  + " | "
                  + figures.spread(key + " lost")
                  + " | "
                  + figures.spread(key + " gone")
                  + " |");
        }
      }
    }
    Figures.print(
        "",
        "FATAL_EXCEPTION with GUARD, ms:",
        "- until a listener on the driver has the incident: "
            + figures.spread("FATAL_EXCEPTION GUARD heard"),
        "- process gone, for the first halt that this driver's JVM met: "
            + figures.first("FATAL_EXCEPTION GUARD gone"));
  }

  private void sample(Shape shape, Subject subject) throws Exception {
    String key = shape + " " + subject;
    String plugins =
        subject == Subject.GUARD
            ? Cluster.PLUGIN
            : subject == Subject.SPARK_RAPIDS ? RapidsHook.class.getName() : "";
    try (Cluster cluster =
        Cluster.withGpus(2, 1)
            .withNvml()
            .set("spark.plugins", plugins)
            .set("spark.executor.extraJavaOptions", "")
            .set("spark.excludeOnFailure.enabled", subject == Subject.EXCLUDE_ON_FAILURE)
            .start()) {
      Marks marks = cluster.marks();
      cluster.run(
          2,
          i -> {
            Faults.fatal();
            marks.set("up " + i);
            marks.await("up " + (1 - i));
            work(shape);
          });
      int tasks = shape == Shape.GPU_STAYS_BROKEN ? 24 : 6;
      Future<List<Integer>> job =
          cluster.numbers(tasks).map(i -> task(i, shape, subject, marks)).collectAsync();
      marks.await("noted");
      List<String> victim = Files.readAllLines(marks.file("victim").toPath());
      long faultAt = Long.parseLong(victim.get(1));
      File process = new File("/proc", victim.get(0));
      while (process.exists() && !job.isDone()) {
        LockSupport.parkNanos(500_000);
      }
      if (!process.exists()) {
        figures.add(key + " gone", Figures.millisSince(faultAt));
      }
      figures.add(key + " finished", finishes(job, tasks) ? 1 : 0);
      cluster.settle();
      figures.add(key + " charged", cluster.seen.charged.get());
      figures.add(key + " lost", cluster.seen.removals.size());
      if (subject == Subject.GUARD) {
        figures.add(key + " heard", (cluster.seen.lastIncidentNanos - faultAt) / 1e6);
      }
    }
  }

  private static boolean finishes(Future<List<Integer>> job, int tasks)
      throws InterruptedException {
    try {
      assertThat(job.get())
          .containsExactly(IntStream.range(0, tasks).boxed().toArray(Integer[]::new));
      return true;
    } catch (ExecutionException e) {
      assertThat(e).hasStackTraceContaining("Job aborted");
      return false;
    }
  }

  private static int task(int number, Shape shape, Subject subject, Marks marks) throws Exception {
    if (Faults.myGpu() == 0 && marks.set("fault")) {
      Shim exit = subject == Subject.BARE_EXIT ? Shim.load(marks.file("shim").toPath()) : null;
      // The fault comes this much later, by the clock that all processes share, so that the
      // benchmark is watching by then. The odd part spreads it over the watchdog's interval.
      long at = System.nanoTime() + 50_000_000 + System.nanoTime() % 250_000_000;
      Files.write(marks.file("victim").toPath(), Arrays.asList(Processes.self(), "" + at));
      marks.set("noted");
      while (System.nanoTime() < at) {
        LockSupport.parkNanos(at - System.nanoTime());
      }
      if (exit != null) {
        exit.exitAfter(0, 20);
      }
      breakGpu(shape);
      if (shape == Shape.SWALLOWED) {
        // The task goes on with other work, and succeeds.
        Thread.sleep(TASK_MILLIS);
        return number;
      }
    } else if (Faults.myGpu() == 0 && shape == Shape.GPU_STAYS_BROKEN) {
      breakGpu(shape);
    }
    work(shape);
    return number;
  }

  private static void breakGpu(Shape shape) {
    Faults.killContext();
    if (shape == Shape.GPU_STAYS_BROKEN) {
      SimulatedNvml.ofThisProcess().set(0, SimulatedNvml.State.ECC, 1);
    }
  }

  private static void work(Shape shape) {
    try {
      Faults.useGpu();
    } catch (IllegalStateException dead) {
      throw shape == Shape.FATAL_EXCEPTION || shape == Shape.GPU_STAYS_BROKEN
          ? Faults.fatal()
          : dead;
    }
    Workload.launchLongKernel(TASK_MILLIS);
    Workload.synchronize();
  }
}
