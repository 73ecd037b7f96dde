package io.gpuguard.it.remote;

import java.util.Arrays;
import java.util.concurrent.Semaphore;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerApplicationEnd;

/** After one fault it exits while another thread is stopping Spark, as when YARN ends it. */
public final class HastyExit {
  private HastyExit() {}

  public static void main(String[] args) {
    JavaSparkContext spark = new JavaSparkContext();
    spark.parallelize(Arrays.asList(0L), 1).foreach(value -> new FaultyJobs().call(value));
    Semaphore stopping = new Semaphore(0);
    // Spark waits for its listeners before it shuts the plugins down.
    spark
        .sc()
        .addSparkListener(
            new SparkListener() {
              @Override
              public void onApplicationEnd(SparkListenerApplicationEnd event) {
                stopping.release();
                new Semaphore(0).acquireUninterruptibly();
              }
            });
    new Thread(spark::stop).start();
    stopping.acquireUninterruptibly();
    System.exit(0);
  }
}
