package io.gpuguard.spark;

import java.util.concurrent.TimeUnit;
import org.apache.spark.network.util.JavaUtils;

/** Reads a time as Spark reads its own settings. */
public final class Times {
  private Times() {}

  public static long micros(String withUnit) {
    return JavaUtils.timeStringAs(withUnit, TimeUnit.MICROSECONDS);
  }
}
