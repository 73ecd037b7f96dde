package io.gpuguard.config;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkConf;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class SettingsTest {
  private static SparkConf with(String name, String value) {
    return new SparkConf(false)
        .set(name.startsWith("spark.") ? name : Settings.PREFIX + name, value);
  }

  @Test
  void defaultsAreTheContract() {
    Settings settings = new Settings(with("spark.master", "local-cluster[1,1,1024]"));
    assertThat(settings.halts).isTrue();
    assertThat(
            new long[] {
              settings.watchdogInterval,
              settings.probeTimeout,
              settings.haltDeadline,
              settings.maxConsecutiveErrors,
              settings.maxIncidentsPerPartition,
              settings.quarantineTimeout,
              settings.hangTimeout
            })
        .containsExactly(250, 2000, 5000, 100, 4, 3_600_000, 0);
    assertThat(settings.quarantineEnabled).isTrue();
    assertThat(new Settings(with("spark.task.maxFailures", " 7")).maxIncidentsPerPartition)
        .isEqualTo(7);
  }

  @ParameterizedTest
  @CsvSource({"local", "local[*]", "'local[2,4]'"})
  void localModeHaltsOnlyIfTold(String master) {
    assertThat(new Settings(with("spark.master", master)).halts).isFalse();
    assertThat(new Settings(with("action", " Halt ").setMaster(master)).halts).isTrue();
  }

  @ParameterizedTest
  @CsvSource({"' 500MS ', 500", "5S, 5000", "2min, 120000", "1m, 60000", "7, 7000", "1500us, 1"})
  void timesAreReadAsSparkReadsThem(String text, long millis) {
    assertThat(new Settings(with("halt.deadline", text)).haltDeadline).isEqualTo(millis);
  }

  @ParameterizedTest
  @ValueSource(strings = {"\"/data/gpu\"", "'hdfs:///gpu'", " \u201c/data/gpu\u201d"})
  void aPathInQuotesIsAnErrorThatNamesIt(String path) {
    assertThatThrownBy(() -> new Settings(with("incidentDir", path)))
        .hasMessageContainingAll("spark.gpuGuard.incidentDir", path, "no quotes");
  }

  @Test
  void sharingNeedsADirectory() {
    assertThatThrownBy(() -> new Settings(with("quarantine.shared", "true")))
        .hasMessageContainingAll("quarantine.shared", "incidentDir must be set");
  }

  @Test
  void aBareIntervalIsInMilliseconds() {
    assertThat(new Settings(with("watchdog.interval", "100")).watchdogInterval).isEqualTo(100);
    assertThat(new Settings(with("watchdog.interval", "0")).watchdogInterval).isZero();
  }

  @ParameterizedTest
  @CsvSource({
    "action, kill, halt or log",
    "halt.deadline, 0, from 1ms",
    "halt.deadline, 1.5s, such as 500ms",
    "probe.timeout, -1s, from 1ms",
    "watchdog.interval, 500us, or 0",
    "hang.timeout, 9999999d, to 365d",
    "hang.timeout, '', a time",
    "maxIncidentsPerPartition, 0, 1 or more",
    "maxConsecutiveErrors, ten, whole number",
    "quarantine.enabled, ture, true or false",
    "incidentDir, 's3a:bucket', a path"
  })
  void aBadValueIsNamedWithWhatIsAllowed(String name, String value, String allowed) {
    assertThatThrownBy(() -> new Settings(with(name, value)))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContainingAll(Settings.PREFIX + name, "'" + value + "'", allowed);
  }

  @Test
  void anUnknownKeyGetsTheNearestRealOne() {
    assertThat(
            new Settings(with("watchdog.intervall", "1").set("spark.gpuGuard.action", "log"))
                .unknownKeyWarnings())
        .singleElement()
        .asString()
        .endsWith("The nearest is spark.gpuGuard.watchdog.interval.");
    assertThat(new Settings(with("spark.gpuguard.action", "log")).unknownKeyWarnings())
        .singleElement()
        .asString()
        .endsWith("spark.gpuGuard.action.");
  }

  @Test
  void theDocsTableIsTheDeclarations() throws Exception {
    List<String> declared = new ArrayList<>();
    new Settings(new SparkConf(false))
        .declared.forEach(
            (key, about) ->
                declared.add(
                    "| `"
                        + key
                        + "` | "
                        + (about.getLeft().isEmpty() ? "unset" : "`" + about.getLeft() + "`")
                        + " | "
                        + about.getRight()
                        + " |"));
    assertThat(Files.readAllLines(Paths.get("../docs/reference.md")))
        .filteredOn(line -> line.startsWith("| `" + Settings.PREFIX))
        .isEqualTo(declared);
  }
}
