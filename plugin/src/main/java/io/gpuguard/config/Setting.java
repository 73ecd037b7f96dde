package io.gpuguard.config;

import io.gpuguard.support.Times;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;

/** One key: its default and meaning as the docs show them, and how its value is read. */
final class Setting<T> {
  static final String PREFIX = "spark.gpuGuard.";
  private static final long MAX_MILLIS = TimeUnit.DAYS.toMillis(365);

  final String name;
  final String shownDefault;
  final String meaning;
  private final String allowed;
  private final Function<String, T> parser;

  Setting(
      String name,
      String shownDefault,
      String meaning,
      String allowed,
      Function<String, T> parser) {
    this.name = name;
    this.shownDefault = shownDefault;
    this.meaning = meaning;
    this.allowed = allowed;
    this.parser = parser;
  }

  T parse(String value) {
    try {
      return parser.apply(value.trim());
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          PREFIX + name + " is '" + value + "', but must be " + allowed, e);
    }
  }

  static Setting<Boolean> either(
      String name, String shownDefault, String yes, String no, String meaning) {
    return new Setting<>(
        name,
        shownDefault,
        meaning,
        yes + " or " + no,
        text -> {
          require(text.equalsIgnoreCase(yes) || text.equalsIgnoreCase(no));
          return text.equalsIgnoreCase(yes);
        });
  }

  static Setting<Integer> count(String name, String shownDefault, int least, String meaning) {
    return new Setting<>(
        name,
        shownDefault,
        meaning,
        "a whole number, " + least + " or more",
        text -> {
          int count = Integer.parseInt(text);
          require(count >= least);
          return count;
        });
  }

  /** In milliseconds. A bare number has the default's unit if that is ms, else seconds. */
  static Setting<Long> time(String name, String shownDefault, boolean zeroAllowed, String meaning) {
    String bareUnit = shownDefault.endsWith("ms") ? "ms" : "s";
    String allowed = "a time from 1ms to 365d, such as 500ms or 5s" + (zeroAllowed ? ", or 0" : "");
    return new Setting<>(
        name,
        shownDefault,
        meaning,
        allowed,
        text -> {
          String withUnit = text.matches("\\d+") ? text + bareUnit : text.toLowerCase(Locale.ROOT);
          long millis = Times.millis(withUnit);
          require(
              (millis > 0 && millis <= MAX_MILLIS)
                  || (zeroAllowed && withUnit.matches("0+[a-z]+")));
          return millis;
        });
  }

  static Setting<String> path(
      String name, String shownDefault, String meaning, Function<String, ?> check) {
    return new Setting<>(
        name,
        shownDefault,
        meaning,
        "a path, with no quotes around it",
        text -> {
          require(!text.matches("(?s)[\"'\\p{Pi}\\p{Pf}].*|.*[\"'\\p{Pi}\\p{Pf}]"));
          return text.isEmpty() ? text : check.andThen(checked -> text).apply(text);
        });
  }

  private static void require(boolean valid) {
    if (!valid) {
      throw new IllegalArgumentException("out of range");
    }
  }
}
