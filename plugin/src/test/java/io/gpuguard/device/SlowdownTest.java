package io.gpuguard.device;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class SlowdownTest {
  private final Slowdown slowdown = new Slowdown();

  @ParameterizedTest
  @CsvSource({
    "0x48,heat",
    "0x20,heat",
    "0x88,power_brake",
    "0x8,hardware_slowdown",
    "0xc8,heat power_brake"
  })
  void isNamedOnceItHasLastedAMinute(String reasons, String names) {
    assertThat(slowdown.note(Long.decode(reasons), 0)).isNull();
    assertThat(slowdown.note(Long.decode(reasons), 59_999)).isNull();
    assertThat(slowdown.note(Long.decode(reasons), 60_000)).containsExactly(names.split(" "));
  }

  @ParameterizedTest
  @ValueSource(longs = {0, 0x1, 0x4, -3})
  void idlenessAPowerCapOrNoAnswerStartsTheMinuteAgain(long reasons) {
    slowdown.note(0x40, 0);
    assertThat(slowdown.note(reasons, 60_000)).isNull();
    assertThat(slowdown.note(0x40, 65_000)).isNull();
  }
}
