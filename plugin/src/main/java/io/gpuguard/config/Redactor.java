package io.gpuguard.config;

import io.gpuguard.record.Text;
import java.util.Comparator;
import java.util.Set;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.spark.SparkConf;
import org.jspecify.annotations.Nullable;
import scala.Tuple2;

/** Applies {@code spark.redaction.*} to a job's text, before that is cut to size. */
public final class Redactor {
  /** Far more than is ever kept, so that a cut here leaves no part of a secret in sight. */
  public static final int MAX_INPUT = 16_384;

  private static final String MASK = "*********(redacted)";
  private static final int SHORTEST_SECRET = 6;
  private static final Pattern KEY =
      Pattern.compile("(?<![\\w.-])([\\w.-]++)\\\\?[\"']?[ \\t]*+[=:][ \\t]*+");

  /** In double quotes, in escaped ones as in nested JSON, in single quotes, or bare. */
  private static final Pattern VALUE =
      Pattern.compile(
          "\"(?:[^\"\\\\]++|\\\\.)*+\"?|\\\\\"[^\"]*+\"?|'[^']*+'?|(?:Bearer |Basic )?[^\\s&]++");

  private final Pattern secretKey;
  private final @Nullable Pattern secretText;

  /** The longest first, because one secret may contain another. */
  private final Set<String> secrets =
      new ConcurrentSkipListSet<>(
          Comparator.comparing(String::length).reversed().thenComparing(Comparator.naturalOrder()));

  public Redactor(SparkConf conf) {
    secretKey =
        Pattern.compile(
            conf.get("spark.redaction.regex", "(?i)secret|password|token|access[.]?key"));
    String regex = conf.get("spark.redaction.string.regex", "");
    secretText = regex.isEmpty() ? null : Pattern.compile(regex);
    addSecretsOf(conf);
  }

  /**
   * Call before each report: a later plugin may have set or rotated a secret. Old ones are kept.
   */
  public void addSecretsOf(SparkConf conf) {
    for (Tuple2<String, String> entry : conf.getAll()) {
      // A short value, such as "true", would be masked wherever it stands.
      if (entry._2().length() >= SHORTEST_SECRET && secretKey.matcher(entry._1()).find()) {
        secrets.add(entry._2());
      }
    }
  }

  public String line(String text, int maxBytes) {
    return Text.line(redact(text), maxBytes);
  }

  public String redact(String whole) {
    String text = whole.substring(0, Math.min(whole.length(), MAX_INPUT));
    if (secretText != null) {
      text = secretText.matcher(text).replaceAll(MASK);
    }
    for (String secret : secrets) {
      text = text.replace(secret, MASK);
    }
    StringBuilder out = new StringBuilder();
    int copied = 0;
    Matcher value = VALUE.matcher(text);
    for (Matcher key = KEY.matcher(text); key.find(); ) {
      if (key.start() >= copied
          && secretKey.matcher(key.group(1)).find()
          && value.region(key.end(), text.length()).lookingAt()) {
        out.append(text, copied, key.end()).append(MASK);
        copied = value.end();
      }
    }
    return out.append(text, copied, text.length()).toString();
  }
}
