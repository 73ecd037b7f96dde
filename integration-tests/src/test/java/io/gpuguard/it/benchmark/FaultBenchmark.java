package io.gpuguard.it.benchmark;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Processes;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.shim.Shim;
import io.gpuguard.simulated.SimulatedNvml;
import io.gpuguard.simulated.Workload;
import java.io.File;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.EnumSet;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.apache.commons.lang3.StringUtils;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** The same faults under each subject, a new application for each sample, interleaved. */
@Timeout(value = 2, unit = TimeUnit.HOURS)
class FaultBenchmark {
  private static final int ROUNDS = Integer.getInteger("rounds", 5);
  private static final String GONE = "Process gone after: ";
  private static final long TASK_MILLIS = 500;

  enum Shape {
    FATAL_EXCEPTION,
    OTHER_EXCEPTION,
    SWALLOWED,
    GPU_STAYS_BROKEN
  }

  private final Figures figures = new Figures();

  @Test
  void outcomes() throws Exception {
    Figures.print(
        "",
        "| Fault | Subject | Job finished | Tasks charged | Executors lost |",
        "|---|---|---|---|---|");
    for (Shape shape : Shape.values()) {
      for (Subject subject : EnumSet.range(Subject.STOCK, Subject.GUARD)) {
        sample(shape, subject);
        String key = shape + " " + subject;
        Figures.print(
            String.format(
                "| %s | %s | %s | %s | %s |",
                shape,
                subject,
                figures.spread(key + " finished").equals("1") ? "yes" : "no",
                figures.spread(key + " charged"),
                figures.spread(key + " lost")));
      }
    }
  }

  /** Each in a driver JVM of its own, which like an application's has met no halt before. */
  @Test
  void firstHalts(@TempDir Path scratch) throws Exception {
    List<String> cases =
        Arrays.asList(
            "FATAL_EXCEPTION GUARD",
            "SWALLOWED GUARD",
            "FATAL_EXCEPTION SPARK_RAPIDS",
            "FATAL_EXCEPTION BARE_EXIT");
    for (int round = 0; round < ROUNDS; round++) {
      for (String key : cases) {
        ProcessBuilder driver = new ProcessBuilder(System.getProperty("java.home") + "/bin/java");
        driver.command().addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
        Collections.addAll(
            driver.command(), "-cp", System.getProperty("java.class.path"), getClass().getName());
        Collections.addAll(driver.command(), key.split(" "));
        String output = Processes.run(driver, scratch).output;
        assertThat(output).contains(GONE);
        figures.add(key, Double.parseDouble(StringUtils.substringBetween(output, GONE, "\n")));
      }
    }
    Figures.print("", "| Fault, subject | Process gone, ms |", "|---|---|");
    for (String key : cases) {
      Figures.print("| " + key + " | " + figures.spread(key) + " |");
    }
  }

  public static void main(String[] shapeAndSubject) throws Exception {
    FaultBenchmark one = new FaultBenchmark();
    one.sample(Shape.valueOf(shapeAndSubject[0]), Subject.valueOf(shapeAndSubject[1]));
    System.out.println(GONE + one.figures.spread(String.join(" ", shapeAndSubject) + " gone"));
    System.exit(0);
  }

  private void sample(Shape shape, Subject subject) throws Exception {
    String key = shape + " " + subject;
    try (Cluster cluster = subject.start(Cluster.withGpus(2, 1).withNvml())) {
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
