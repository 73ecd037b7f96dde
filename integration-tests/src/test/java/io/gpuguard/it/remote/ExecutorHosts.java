package io.gpuguard.it.remote;

import java.util.Collections;
import java.util.stream.Collectors;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaSparkContext;

/** An application for spark-submit: waits for so many executors, and prints all their hosts. */
public final class ExecutorHosts {
  private ExecutorHosts() {}

  public static void main(String[] args) throws Exception {
    try (JavaSparkContext spark = new JavaSparkContext()) {
      Marks.until(() -> spark.sc().getExecutorIds().size() >= Integer.parseInt(args[0]));
      System.out.println(
          "hosts: "
              + spark
                  .parallelize(Collections.nCopies(12, 0), 12)
                  .map(any -> SparkEnv.get().blockManager().blockManagerId().host())
                  .collect()
                  .stream()
                  .distinct()
                  .sorted()
                  .collect(Collectors.toList()));
    }
  }
}
