package io.gpuguard.smoke;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.File;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.logging.log4j.core.LoggerContext;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** Kills one executor's GPU context in the middle of a job, and checks what the cluster does. */
public final class SmokeTest {
  private static final String PLUGIN = "io.gpuguard.GpuGuardPlugin";
  private static final List<String> PLUGIN_LISTS =
      Arrays.asList("spark.plugins", "spark.plugins.defaultList");
  private static final String LOG = "spark-gpu-guard-smoke-test.log";
  private static final long WAIT_SECONDS = 180;
  private static final long TASK_MILLIS = 1000;

  private SmokeTest() {}

  public static void main(String[] args) {
    boolean unprotected = Arrays.asList(args).equals(Collections.singletonList("--unprotected"));
    if (args.length > 0 && !unprotected) {
      System.err.println(
          "The only option is --unprotected, which runs the job without the plugin.");
      System.exit(2);
    }
    logToFile();
    String verdict = "PASS: the job survived a dead GPU context.";
    try (JavaSparkContext spark = new JavaSparkContext(configure(unprotected))) {
      run(spark, unprotected);
    } catch (Exception e) {
      verdict = "FAIL: " + (e instanceof Failed ? e.getMessage() : firstLine(e));
    }
    System.out.println(verdict + "\nSpark's log: " + new File(LOG).getAbsolutePath());
    if (verdict.startsWith("FAIL")) {
      System.exit(1);
    }
  }

  private static SparkConf configure(boolean unprotected) throws Failed {
    SparkConf conf = new SparkConf().setAppName("spark-gpu-guard smoke test");
    // A replacement should come whether or not there is work left for it.
    conf.set("spark.dynamicAllocation.enabled", "false");
    // An executor that is merely slow to start must not pass for the replacement.
    conf.set("spark.scheduler.minRegisteredResourcesRatio", "1");
    conf.set("spark.gpuGuard.maxIncidentsPerPartition", "4");
    if (conf.get("spark.master", "local").matches("local(\\[.*])?")) {
      throw new Failed(
          "local mode has no executor to halt. Give spark-submit a cluster with --master.");
    } else if (unprotected) {
      PLUGIN_LISTS.forEach(key -> conf.set(key, conf.get(key, "").replace(PLUGIN, "")));
    } else if (PLUGIN_LISTS.stream().noneMatch(key -> conf.get(key, "").contains(PLUGIN))) {
      throw new Failed("the plugin is off. Add " + PLUGIN + " to spark.plugins.");
    } else if (SmokeTest.class.getClassLoader().getResource(PLUGIN.replace('.', '/') + ".class")
        == null) {
      throw new Failed("the plugin's jar is not on the class path. Add it with --jars.");
    } else if (conf.get("spark.gpuGuard.action", "").trim().equalsIgnoreCase("log")) {
      throw new Failed("spark.gpuGuard.action=log halts nothing. Set it to halt for this test.");
    }
    return conf;
  }

  private static void run(JavaSparkContext spark, boolean unprotected) throws Exception {
    Witness witness = new Witness();
    spark.sc().addSparkListener(witness);
    System.out.println(
        "Spark "
            + spark.version()
            + " on "
            + spark.master()
            + (unprotected ? ", without the plugin." : "."));
    String gpu =
        spark
            .parallelize(Arrays.asList(0), 1)
            .map(any -> Gpu.describe())
            .collectAsync()
            .get(WAIT_SECONDS, TimeUnit.SECONDS)
            .get(0);
    if (gpu.startsWith(Gpu.UNUSABLE)) {
      throw new Failed(gpu);
    }
    System.out.println(gpu);
    printProtection();
    int tasks = 3 * spark.defaultParallelism();
    System.out.println(
        "Running "
            + tasks
            + " map tasks and as many reducers. One reducer kills its executor's GPU context.");
    long answer;
    try {
      answer =
          spark
              .parallelize(
                  IntStream.rangeClosed(1, tasks).boxed().collect(Collectors.toList()), tasks)
              .mapToPair(SmokeTest::square)
              .partitionBy(new HashPartitioner(tasks))
              .map(SmokeTest::reduce)
              .collectAsync()
              .get(2 * WAIT_SECONDS, TimeUnit.SECONDS)
              .stream()
              .mapToLong(Long::longValue)
              .sum();
    } catch (TimeoutException e) {
      throw new Failed("the job did not finish. Perhaps no replacement executor came.");
    } catch (ExecutionException e) {
      throw new Failed(
          "the job died"
              + (unprotected ? ", as it does without the plugin. " : ". ")
              + firstLine(e));
    }
    judge(witness, tasks, answer);
  }

  private static void judge(Witness witness, int tasks, long answer)
      throws Failed, InterruptedException {
    // Spark removed the executor before the job could end, so that event is at most on its way.
    expect(
        witness.halted,
        10,
        "the job finished, but no executor was halted. One has a dead GPU context.");
    System.out.println("ok  executor " + witness.victim + " was halted: " + witness.reason);
    expect(witness.exited, WAIT_SECONDS, "the cluster manager reported no exit with code 20.");
    System.out.println("ok  its process exited with code 20");
    expect(witness.replaced, WAIT_SECONDS, "no replacement executor came.");
    System.out.println("ok  a replacement came");
    if (answer != tasks * (tasks + 1L) * (2L * tasks + 1) / 6 || witness.charged.get() > 0) {
      throw new Failed(
          "the answer was " + answer + ", with " + witness.charged + " task failures counted.");
    }
    System.out.println("ok  the answer, " + answer + ", is right, and no task failure was counted");
    int again = witness.mapsFinished.get() - tasks;
    System.out.println(
        again == 0
            ? "ok  no map task ran again"
            : "--  "
                + again
                + " map tasks ran again. The drain needs a second executor, and the log says how it went.");
  }

  /** From the driver's log, so that this jar needs none of the plugin's classes. */
  private static void printProtection() throws IOException {
    for (String line : new String(Files.readAllBytes(Paths.get(LOG)), UTF_8).split("\n", -1)) {
      if (line.matches(".*(is on, with action|features turned off).*")) {
        System.out.println(line.substring(line.indexOf("spark-gpu-guard")));
      }
    }
  }

  private static Tuple2<Integer, Long> square(int number) {
    Gpu.work(TASK_MILLIS);
    return new Tuple2<>(number, (long) number * number);
  }

  private static long reduce(Tuple2<Integer, Long> square) {
    TaskContext task = TaskContext.get();
    if (square._1() == 2 && task.attemptNumber() + task.stageAttemptNumber() == 0) {
      Gpu.killContext();
    }
    Gpu.work(TASK_MILLIS);
    return square._2();
  }

  private static void expect(CountDownLatch event, long seconds, String otherwise)
      throws Failed, InterruptedException {
    if (!event.await(seconds, TimeUnit.SECONDS)) {
      throw new Failed(otherwise);
    }
  }

  private static String firstLine(Exception e) {
    return String.valueOf(e instanceof ExecutionException ? e.getCause() : e).split("\n", 2)[0];
  }

  private static void logToFile() {
    // Spark sets its logging up on first use, and 4.3 would then replace ours.
    new SparkConf().log();
    System.setProperty("smokeTest.log", LOG);
    LoggerContext.getContext(false)
        .setConfigLocation(
            URI.create(String.valueOf(SmokeTest.class.getResource("log.properties"))));
  }

  private static final class Failed extends Exception {
    private static final long serialVersionUID = 1;

    Failed(String why) {
      super(why);
    }
  }
}
