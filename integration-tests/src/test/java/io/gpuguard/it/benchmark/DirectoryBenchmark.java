package io.gpuguard.it.benchmark;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Commands;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Json;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.QuarantineStore;
import io.gpuguard.record.RecordFiles;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Locale;
import org.apache.hadoop.conf.Configuration;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What reading a crowded incident directory costs, on a local disk. */
class DirectoryBenchmark {
  private static final int RECORDS = 20_000;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "comparisons",
        "evidence",
        "suspicions of an earlier release",
        "quarantines of an earlier release"
      })
  void twentyThousandRecordsOfTheLastHour(String kind, @TempDir Path directory) throws Exception {
    Path folder =
        Files.createDirectories(
            directory.resolve(kind.startsWith("suspicions") ? "fleet/9000-01-01" : "quarantines"));
    double empty = secondsToCheck(directory);
    for (int i = 0; i < RECORDS; i++) {
      Quarantine record =
          Quarantine.of(
              kind.startsWith("suspicions") ? Quarantine.SUSPICION : Quarantine.QUARANTINE,
              "node-" + i % 500,
              Gpu.of("GPU-" + i % 4000, null, null, "0"),
              "");
      record.onSuspicion = !kind.equals("evidence");
      record.stamp("app-" + i, record.onSuspicion ? Duration.ofHours(1) : null);
      String suffix =
          kind.contains("earlier")
              ? ""
              : (record.onSuspicion ? "@comparison@" : "@evidence@") + record.host;
      Files.write(folder.resolve(record.id + suffix + ".json"), Json.write(record).getBytes(UTF_8));
    }
    double full = secondsToCheck(directory);
    try (RecordFiles files = new RecordFiles(directory.toString(), new Configuration())) {
      QuarantineStore store = new QuarantineStore(files, Duration.ofHours(1), file -> {});
      Figures figures = new Figures();
      for (int look = 0; look < 6; look++) {
        long start = System.nanoTime();
        assertThat(store.readAll(Instant.now()).inForce(Instant.now()))
            .hasSize(kind.startsWith("suspicions") ? 0 : RECORDS);
        figures.add(look == 0 ? "first" : "later", Figures.millisSince(start));
      }
      Figures.print(
          String.format(
              Locale.ROOT,
              "20,000 %s: check takes %.1f s, and %.1f s on an empty directory. A driver's first look, ms: %s. Each later one: %s",
              kind,
              full,
              empty,
              figures.spread("first"),
              figures.spread("later")));
    }
  }

  /**
   * With the start of spark-submit. No record names this host, so nothing ends the search early.
   */
  private static double secondsToCheck(Path directory) throws Exception {
    long start = System.nanoTime();
    assertThat(Commands.run("quarantine", directory, "check", "another-node")).contains("OK");
    return (System.nanoTime() - start) / 1e9;
  }
}
