package io.gpuguard.smoke;

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.regex.Pattern;
import org.apache.spark.Resubmitted$;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorAdded;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.scheduler.SparkListenerTaskEnd;

/** Hears from Spark what became of the executor. It uses none of the plugin's classes. */
final class Witness extends SparkListener {
  /** As standalone, YARN and Kubernetes word it. */
  private static final Pattern EXIT_20 =
      Pattern.compile("(exited with (exit )?code|Exit status:) 20\\b");

  final CountDownLatch halted = new CountDownLatch(1);
  final CountDownLatch exited = new CountDownLatch(1);
  final CountDownLatch replaced = new CountDownLatch(1);
  final AtomicInteger charged = new AtomicInteger();
  final AtomicInteger mapsFinished = new AtomicInteger();
  volatile String victim = "";
  volatile String reason = "";

  @Override
  public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    // After a drain, Spark 3.3 gives a reason of its own.
    if (victim.isEmpty()
        && event.reason().matches("(?s).*spark-gpu-guard halted.*|Executor decommission\\.")) {
      victim = event.executorId();
      reason = event.reason().split("\n", 2)[0];
      halted.countDown();
    } else if (event.executorId().equals(victim) && EXIT_20.matcher(event.reason()).find()) {
      exited.countDown();
    }
  }

  @Override
  public void onExecutorAdded(SparkListenerExecutorAdded event) {
    if (halted.getCount() == 0) {
      replaced.countDown();
    }
  }

  @Override
  public void onTaskEnd(SparkListenerTaskEnd event) {
    if (event.reason() instanceof TaskFailedReason
        &&
        // A finished map task whose output was lost. It says that it counts, but it never does.
        !(event.reason() instanceof Resubmitted$)
        && ((TaskFailedReason) event.reason()).countTowardsTaskFailures()) {
      charged.incrementAndGet();
    } else if (event.taskType().equals("ShuffleMapTask") && event.taskInfo().successful()) {
      mapsFinished.incrementAndGet();
    }
  }
}
