package io.gpuguard.config;

import io.gpuguard.support.Times;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.Validate;
import org.apache.commons.lang3.tuple.Pair;
import org.apache.commons.text.similarity.LevenshteinDistance;
import org.apache.spark.SparkConf;
import scala.Tuple2;

/** Reads each kind of value, and notes each key with its default and meaning. */
abstract class SettingReader {
  static final String PREFIX = "spark.gpuGuard.";
  private static final long MAX_MILLIS = TimeUnit.DAYS.toMillis(365);

  /** By key, its default and its meaning. */
  final Map<String, Pair<String, String>> declared = new LinkedHashMap<>();

  private final SparkConf conf;

  SettingReader(SparkConf conf) {
    this.conf = conf;
  }

  String sparkSetting(String key, String fallback) {
    return conf.get(key, fallback);
  }

  private <T> T read(
      String name, String fallback, String meaning, String allowed, Function<String, T> parser) {
    declared.put(PREFIX + name, Pair.of(fallback, meaning));
    String value = conf.get(PREFIX + name, fallback);
    try {
      return parser.apply(value.trim());
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          PREFIX + name + " is '" + value + "', but must be " + allowed, e);
    }
  }

  boolean flag(String name, String fallback, String meaning) {
    return either(name, fallback, "true", "false", meaning);
  }

  boolean either(String name, String fallback, String yes, String no, String meaning) {
    return read(
        name,
        fallback,
        meaning,
        yes + " or " + no,
        text -> {
          Validate.isTrue(text.equalsIgnoreCase(yes) || text.equalsIgnoreCase(no));
          return text.equalsIgnoreCase(yes);
        });
  }

  int count(String name, String fallback, int least, String meaning) {
    return read(
        name,
        fallback,
        meaning,
        "a whole number, " + least + " or more",
        text -> {
          Validate.isTrue(Integer.parseInt(text) >= least);
          return Integer.parseInt(text);
        });
  }

  /** In milliseconds. A bare number has the default's unit if that is ms, else seconds. */
  long time(String name, String fallback, boolean zeroAllowed, String meaning) {
    String bareUnit = fallback.endsWith("ms") ? "ms" : "s";
    String allowed = "a time from 1ms to 365d, such as 500ms or 5s" + (zeroAllowed ? ", or 0" : "");
    return read(
        name,
        fallback,
        meaning,
        allowed,
        text -> {
          String withUnit = text.matches("\\d+") ? text + bareUnit : text.toLowerCase(Locale.ROOT);
          long millis = Times.millis(withUnit);
          Validate.isTrue(
              (millis > 0 && millis <= MAX_MILLIS)
                  || (zeroAllowed && withUnit.matches("0+[a-z]+")));
          return millis;
        });
  }

  String path(String name, String fallback, String meaning, Function<String, ?> check) {
    return read(
        name,
        fallback,
        meaning,
        "a path, with no quotes around it",
        text -> {
          Validate.isTrue(!text.matches("(?s)[\"'\\p{Pi}\\p{Pf}].*|.*[\"'\\p{Pi}\\p{Pf}]"));
          return text.isEmpty() ? text : check.andThen(checked -> text).apply(text);
        });
  }

  /** One warning for each key under our prefix, in any letter case, that is not a setting. */
  public List<String> unknownKeyWarnings() {
    return Arrays.stream(conf.getAll())
        .map(Tuple2::_1)
        .filter(key -> StringUtils.startsWithIgnoreCase(key, PREFIX) && !declared.containsKey(key))
        .map(
            key ->
                key + " is not a setting and has no effect. The nearest is " + nearestTo(key) + ".")
        .collect(Collectors.toCollection(ArrayList::new));
  }

  private String nearestTo(String key) {
    return Collections.min(
        declared.keySet(),
        Comparator.comparing(
            known ->
                LevenshteinDistance.getDefaultInstance()
                    .apply(key.toLowerCase(Locale.ROOT), known.toLowerCase(Locale.ROOT))));
  }
}
