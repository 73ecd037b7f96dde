package io.gpuguard.driver;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.config.Settings;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.spark.Features;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.SparkConf;
import org.junit.jupiter.api.Test;

class ExecutorWarningsTest {
  @Test
  void aSlowedGpuIsWarnedOfOnce() {
    ExecutorStatus status = new ExecutorStatus();
    status.slowedBy = Arrays.asList("heat");
    List<String> logged = new ArrayList<>();
    ExecutorWarnings warnings =
        new ExecutorWarnings(
            new DisabledFeatures(new Settings(new SparkConf(false)), new Features()), logged::add);
    warnings.compare(null, status);
    warnings.compare(status, status);
    assertThat(logged).singleElement().asString().contains("held back for a minute by heat");
  }
}
