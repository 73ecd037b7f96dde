package io.gpuguard.it.remote;

import io.gpuguard.simulated.SimulatedCuda;
import java.io.File;
import java.io.IOException;
import org.apache.spark.sql.api.java.UDF2;

/** A JVM GPU step for PySpark's tests. Given a file's name, its first caller faults. */
public final class GpuUdf implements UDF2<Long, String, Long> {
  private static final long serialVersionUID = 1;

  @Override
  public Long call(Long value, String mark) throws IOException {
    if (mark.equals("reset")) {
      return (long) SimulatedCuda.Control.RESET.apply();
    } else if (!mark.isEmpty() && new File(mark).createNewFile()) {
      Faults.killContext();
    }
    Faults.useGpu();
    return value;
  }
}
