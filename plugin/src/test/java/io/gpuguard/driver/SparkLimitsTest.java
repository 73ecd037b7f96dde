package io.gpuguard.driver;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.config.Settings;
import java.util.List;
import org.apache.spark.SparkConf;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SparkLimitsTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "3.5.10|spark://m||",
        "3.5.5|yarn||set spark.executor.failuresValidityInterval=1h",
        "4.1.2|k8s://m||spark.executor.maxNumFailures",
        "3.5.5|yarn|spark.executor.maxNumFailures=50|",
        "3.3.4|yarn|spark.executor.maxNumFailures=50|spark.yarn.max.executor.failures",
        "3.3.4|k8s://m||",
        "3.5.1|yarn|spark.gpuGuard.action=log|",
        "3.5.1-amzn-0|spark://m||SPARK-48292",
        "3.4.3|spark://m||SPARK-48292",
        "3.4.4|spark://m||",
        "3.5.5|spark://m|spark.shuffle.push.enabled=true|garbage in a merged block",
        "3.5.5|spark://m|spark.task.maxFailures=8|spark.stage.maxConsecutiveAttempts",
        "3.5.5|spark://m|spark.task.maxFailures=8 spark.shuffle.service.enabled=true|",
        "3.5.5|spark://m|spark.excludeOnFailure.enabled=true spark.gpuGuard.quarantine.enabled=false|never sees",
        "3.5.5|spark://m|spark.executor.decommission.forceKillTimeout=60s|kills parked",
        "3.5.5|spark://m|spark.plugins.defaultList=com.nvidia.spark.SQLPlugin|first in spark.plugins"
      })
  void warnsOfWhatIsLikelyToBite(String version, String master, String settings, String expected) {
    SparkConf conf =
        new SparkConf(false)
            .setMaster(master)
            .set("spark.plugins", " io.gpuguard.GpuGuardPlugin,other");
    for (String setting : settings == null ? new String[0] : settings.split(" ")) {
      conf.set(setting.split("=")[0], setting.split("=")[1]);
    }
    List<String> warnings = new SparkLimits(conf, version).warnings(new Settings(conf));
    assertThat(warnings)
        .hasSize(expected == null ? 0 : 1)
        .allMatch(warning -> warning.contains(expected));
  }
}
