package io.gpuguard.it.benchmark;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** Samples by name, and the Markdown that bin/check benchmark prints. */
final class Figures {
  private final Map<String, List<Double>> samples = new LinkedHashMap<>();

  void add(String name, double value) {
    samples.computeIfAbsent(name, key -> new ArrayList<>()).add(value);
  }

  /** The median, and the range if there is one. */
  String spread(String name) {
    List<Double> sorted = new ArrayList<>(samples.getOrDefault(name, Collections.emptyList()));
    if (sorted.isEmpty()) {
      return "never";
    }
    Collections.sort(sorted);
    String least = round(sorted.get(0));
    String most = round(sorted.get(sorted.size() - 1));
    return round(sorted.get(sorted.size() / 2))
        + (least.equals(most) ? "" : " (" + least + " to " + most + ")");
  }

  private static String round(double value) {
    return String.format(Locale.ROOT, "%.0f", value);
  }

  static double millisSince(long nanos) {
    return (System.nanoTime() - nanos) / 1e6;
  }

  static void print(String... lines) throws IOException {
    Files.write(
        Paths.get("benchmark.md"),
        Arrays.asList(lines),
        StandardOpenOption.CREATE,
        StandardOpenOption.APPEND);
  }
}
