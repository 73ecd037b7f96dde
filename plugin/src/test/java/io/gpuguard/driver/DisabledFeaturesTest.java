package io.gpuguard.driver;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.config.Settings;
import io.gpuguard.spark.Features;
import org.apache.spark.SparkConf;
import org.junit.jupiter.api.Test;

class DisabledFeaturesTest {
  private static String line(String key, String value) {
    return new DisabledFeatures(new Settings(new SparkConf(false).set(key, value)), new Features())
        .line();
  }

  @Test
  void theStartUpLineHasTheVersionTheModeAndOnlyWhatIsOff() {
    assertThat(line("spark.master", "yarn"))
        .matches("spark-gpu-guard \\d+\\.\\d+\\.\\d+ is on, with action=halt\\. Off: nothing\\.");
    assertThat(line("spark.task.maxFailures", "1"))
        .contains("Off: isolation (", "spark.task.maxFailures, is 1");
    assertThat(line("spark.gpuGuard.action", "log"))
        .containsSubsequence("action=log. Off: ", "the drain", "parking");
  }
}
