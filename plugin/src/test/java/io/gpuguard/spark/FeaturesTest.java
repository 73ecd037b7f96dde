package io.gpuguard.spark;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.util.Arrays;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.commons.io.FileUtils;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FeaturesTest {
  @Test
  void anExceptionFromSparkLeavesAFeatureOnAndAMissingMemberTurnsItOff() {
    Features features = new Features();
    assertThat(
            features.run(
                Feature.UNCHARGED_RETRIES,
                () -> {
                  throw new InvocationTargetException(new IllegalStateException("stopping"));
                }))
        .isFalse();
    assertThat(features.has(Feature.UNCHARGED_RETRIES)).isTrue();
    features.run(
        Feature.UNCHARGED_RETRIES,
        () -> {
          throw new NoSuchMethodException("gone");
        });
    assertThat(features.off()).containsOnlyKeys(Feature.UNCHARGED_RETRIES.phrase);
  }

  @ParameterizedTest
  @ValueSource(strings = {"4.4.0", "4.10.1-vendor", "5.0.0-preview1"})
  void whatDependsOnTheMeaningOfPrivateFieldsIsOffOnANewerSpark(String version) {
    Features features = new Features(version);
    features.checkAll();
    assertThat(features.off())
        .containsOnlyKeys(
            Feature.MAP_OUTPUTS.phrase,
            Feature.BARRIER_RETRY.phrase,
            Feature.BARRIER_WAITS.phrase,
            Feature.SUBSTITUTES.phrase,
            Feature.EXCLUSIONS.phrase);
    assertThat(features.off().values())
        .allMatch(reason -> reason.contains(version + " is newer than 4.3"));
  }

  @Test
  void aPatchReleaseOfTheNewestTestedSparkHasEverything() {
    Features features = new Features("4.3.9");
    features.checkAll();
    assertThat(features.off()).isEmpty();
  }

  @Test
  void aFeatureWhoseInstallationThrewIsOff() {
    Features features = new Features();
    features.install(
        Feature.COMMIT_CHECK,
        () -> {
          throw new IllegalStateException("no coordinator");
        });
    assertThat(features.off()).containsOnlyKeys(Feature.COMMIT_CHECK.phrase);
  }

  @Test
  void aFrameThatSparkHasRenamedIsMissedAtStart() {
    assertThat(SparkFrame.exists("org.apache.spark.BarrierTaskContext", "runBarrier")).isTrue();
    assertThat(SparkFrame.exists("org.apache.spark.BarrierTaskContext", "awaitBarrier")).isFalse();
    assertThat(SparkFrame.exists("org.apache.spark.BarrierContext", "runBarrier")).isFalse();
  }

  @Test
  void theDocsListEveryFeatureFrameAndPrivateField() throws IOException {
    String page = FileUtils.readFileToString(new File("../docs/spark-internals.md"), UTF_8);
    Set<String> names = new TreeSet<>();
    Arrays.stream(Feature.values()).forEach(feature -> names.add(feature.phrase));
    Arrays.stream(SparkFrame.values()).forEach(frame -> names.add(frame.method));
    Pattern member =
        Pattern.compile(
            "Reflect\\.(?:declared|field|method)\\(\\s*[^,]+,\\s*\"(?:[\\w$]*\\$)?(\\w+)\"");
    for (File source : new File("src/main/java/io/gpuguard/spark").listFiles()) {
      for (Matcher found = member.matcher(FileUtils.readFileToString(source, UTF_8));
          found.find(); ) {
        names.add(found.group(1));
      }
    }
    assertThat(names).filteredOn(name -> !page.contains(name)).isEmpty();
  }
}
