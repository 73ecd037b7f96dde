package io.gpuguard.it.remote;

import java.io.File;
import java.util.Arrays;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.api.java.UDF1;

/** An application for spark-submit: so many jobs, each of which kills one context. Also a UDF. */
public final class FaultyJobs implements UDF1<Long, Long> {
  @Override
  public Long call(Long value) {
    if (value == 0 && TaskContext.get().attemptNumber() == 0) {
      Faults.killAndFail();
    }
    return value;
  }

  /** A second argument is a directory: the driver then stops answering just before the fault. */
  public static void main(String[] args) {
    Marks marks = args.length > 1 ? new Marks(new File(args[1])) : null;
    try (JavaSparkContext spark = new JavaSparkContext()) {
      for (int job = 1; job <= Integer.parseInt(args[0]); job++) {
        spark
            .parallelize(Arrays.asList(0L), 1)
            .foreach(
                value -> {
                  if (marks != null) {
                    Saboteur.executor.send(marks);
                    marks.await("driver stuck");
                  }
                  new FaultyJobs().call(value);
                });
        System.out.println("finished job " + job);
      }
    }
  }
}
