package io.gpuguard.support;

import java.time.Duration;
import java.util.Locale;
import org.apache.spark.SparkConf;
import org.jspecify.annotations.Nullable;

/** Reads a time as Spark reads its own settings. */
public final class Times {
  private Times() {}

  /** As people type one. Null unless it is a number and a unit. */
  public static @Nullable Duration withUnit(String text) {
    String plain =
        text.toLowerCase(Locale.ROOT)
            .replace(" ", "")
            .replaceFirst(
                "(?<=\\d)(?:(d)ays?|(h)(?:ou)?rs?|(m)in(?:ute)?s?|(s)ec(?:ond)?s?)$", "$1$2$3$4");
    if (plain.matches("\\d{1,4}w(eeks?)?")) {
      return Duration.ofDays(7 * Long.parseLong(plain.replaceAll("\\D", "")));
    }
    return plain.matches("\\d{1,7}(ms|s|m|h|d)") ? Duration.ofMillis(millis(plain)) : null;
  }

  /** Less than a millisecond reads as 0. */
  public static long millis(String withUnit) {
    return new SparkConf(false).getTimeAsMs("", withUnit);
  }
}
