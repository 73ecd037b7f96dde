package io.gpuguard.executor.drain;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class StakesTest {
  private static Stakes of(int parcels, Long redoMillis, int slots) {
    Stakes stakes = new Stakes(slots, 0);
    IntStream.range(0, parcels).forEach(i -> stakes.add(redoMillis));
    return stakes;
  }

  @Test
  void aStuckUploadIsWaitedForAsLongAsTheSlotsWouldTakeToRedoTheRest() {
    assertThat(of(8, 3000L, 4).isQuickerToRedo(8000)).isFalse();
    assertThat(of(8, 3000L, 4).isQuickerToRedo(8001)).isTrue();
  }

  @ParameterizedTest
  @CsvSource({"900, false", "1100, true"})
  void aSteadyDrainEndsOnlyIfItIsSlowerThanRedoing(long millisEach, boolean givesUp) {
    Stakes stakes = of(50, 1000L, 1);
    boolean gaveUp = false;
    for (int sent = 1; sent <= 50; sent++) {
      stakes.sent(1000L, sent * millisEach);
      gaveUp |= stakes.isQuickerToRedo(sent * millisEach);
    }
    assertThat(gaveUp).isEqualTo(givesUp);
  }

  @Test
  void whatCannotBeRedoneIsWaitedForUntilItHasGone() {
    Stakes stakes = of(1, 1L, 1);
    stakes.add(null);
    assertThat(stakes.isQuickerToRedo(60_000)).isFalse();
    stakes.sent(null, 60_000);
    assertThat(stakes.isQuickerToRedo(60_000)).isTrue();
  }
}
