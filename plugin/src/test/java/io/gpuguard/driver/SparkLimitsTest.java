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
        "3.5.5|yarn|spark.executor.resource.gpu.amount=1|",
        "3.5.5|yarn|spark.submit.deployMode=cluster|",
        "3.5.5|yarn|spark.submit.deployMode=cluster spark.executor.failuresValidityInterval=1h|Each halt counts",
        "4.1.2|k8s://m||",
        "4.1.2|k8s://m|spark.gpuGuard.adjustSparkLimits=false spark.shuffle.service.enabled=true|spark.executor.maxNumFailures",
        "4.1.2|k8s://m|spark.executor.maxNumFailures=3|spark.executor.maxNumFailures",
        "3.5.5|yarn|spark.executor.maxNumFailures=50|",
        "3.3.4|yarn|spark.executor.maxNumFailures=50|spark.yarn.max.executor.failures",
        "3.3.4|k8s://m||",
        "3.5.1|yarn|spark.gpuGuard.action=log|",
        "3.5.1-amzn-0|spark://m||SPARK-48292",
        "3.4.3|spark://m||SPARK-48292",
        "3.4.4|spark://m||",
        "3.5.5|spark://m|spark.shuffle.push.enabled=true|Push-based shuffle sends",
        "3.5.5|spark://m|spark.shuffle.manager=org.apache.spark.shuffle.celeborn.SparkShuffleManager|Celeborn sends",
        "3.5.5|spark://m|spark.hadoop.outputCommitCoordination.enabled=FALSE|committed unverified",
        "3.5.5|spark://m|spark.task.maxFailures=8|",
        "3.5.5|spark://m|spark.gpuGuard.adjustSparkLimits=false|Leave the drain on",
        "3.5.5|spark://m|spark.stage.maxConsecutiveAttempts=4|spark.stage.maxConsecutiveAttempts",
        "3.5.5|spark://m|spark.stage.maxConsecutiveAttempts=4 spark.shuffle.service.enabled=true|",
        "3.5.5|spark://m|spark.excludeOnFailure.enabled=true spark.gpuGuard.quarantine.enabled=false|never sees",
        "3.5.5|spark://m|spark.executor.decommission.forceKillTimeout=60s|kills parked",
        "3.5.5|spark://m|spark.plugins.defaultList=com.nvidia.spark.SQLPlugin|first in spark.plugins"
      })
  void warnsOfWhatIsLikelyToBite(String version, String master, String settings, String expected) {
    SparkConf conf = conf(master, settings);
    assertThat(new SparkLimits(conf, version, new Settings(conf)).warnings())
        .hasSize(expected == null ? 0 : 1)
        .allMatch(warning -> warning.contains(expected));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "spark.executor.resource.gpu.amount=1|103",
        "spark.executor.resource.gpu.amount=1 spark.executor.instances=80|260",
        "spark.plugins.defaultList=com.nvidia.spark.SQLPlugin|103",
        "spark.executor.resource.gpu.amount=1 spark.dynamicAllocation.enabled=true|",
        "spark.executor.resource.gpu.amount=1 spark.executor.maxNumFailures=5|5",
        "spark.executor.resource.gpu.amount=1 spark.gpuGuard.action=log|",
        "spark.executor.resource.gpu.amount=1 spark.gpuGuard.adjustSparkLimits=false|",
        "spark.executor.resource.gpu.amount=0|",
        "|"
      })
  void inYarnsClientModeTheBudgetIsRaisedOnlyForAGpuApplication(String settings, String expected) {
    SparkConf conf = conf("yarn", settings);
    int before = conf.getAll().length;
    List<String> logged = new SparkLimits(conf, "3.5.5", new Settings(conf)).raiseAtStart();
    assertThat(conf.get("spark.executor.maxNumFailures", null)).isEqualTo(expected);
    assertThat(logged).hasSize(conf.getAll().length - before);
  }

  private static SparkConf conf(String master, String settings) {
    SparkConf conf =
        new SparkConf(false)
            .setMaster(master)
            .set("spark.plugins", " io.gpuguard.GpuGuardPlugin,other");
    for (String setting : settings == null ? new String[0] : settings.split(" ")) {
      conf.set(setting.split("=")[0], setting.split("=")[1]);
    }
    return conf;
  }
}
