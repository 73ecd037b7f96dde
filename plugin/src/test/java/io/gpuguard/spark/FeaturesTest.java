package io.gpuguard.spark;

import static org.assertj.core.api.Assertions.assertThat;

import java.lang.reflect.InvocationTargetException;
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
}
