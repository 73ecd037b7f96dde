package io.gpuguard.it.remote;

import io.gpuguard.shim.Cuda;
import io.gpuguard.shim.Shim;
import io.gpuguard.simulated.Workload;
import java.io.IOException;
import java.nio.file.Paths;
import java.util.Arrays;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;

/**
 * For bin/check real-driver: fails tasks beside NVIDIA's own libcuda, loaded and then failed to
 * start.
 */
public final class RealDriverJob {
  private RealDriverJob() {}

  public static void main(String[] args) {
    String library = args[0];
    try (JavaSparkContext spark = new JavaSparkContext()) {
      String answer =
          spark
              .parallelize(Arrays.asList(0), 1)
              .map(
                  any -> {
                    System.load(library);
                    int attempt = TaskContext.get().attemptNumber();
                    int code = attempt == 0 ? 0 : Workload.open(0);
                    if (attempt < 2) {
                      throw new IOException("attempt " + attempt);
                    }
                    Cuda cuda = Shim.load(Paths.get(".")).cuda;
                    // Once it has looked, this stays true only if every function of the probe
                    // bound.
                    cuda.deviceCount();
                    return "executor "
                        + SparkEnv.get().executorId()
                        + ", cuInit "
                        + code
                        + ", bound "
                        + cuda.mayBeLoaded();
                  })
              .first();
      System.out.println(answer);
    }
  }
}
