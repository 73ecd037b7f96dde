package io.gpuguard.drain;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.drain.DrainPhase.Event;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class DrainPhaseTest {
  @Test
  void anExecutorStaysForItsUploadsAndThenForItsTasks() {
    DrainPhase phase = DrainPhase.UPLOADING.after(Event.NO_TASK_IS_AWAITED);
    assertThat(phase).isEqualTo(DrainPhase.UPLOADING);
    phase = phase.after(Event.UPLOADS_ENDED);
    assertThat(phase).isEqualTo(DrainPhase.AWAITING_TASKS);
    assertThat(phase.after(Event.NO_TASK_IS_AWAITED)).isEqualTo(DrainPhase.OVER);
  }

  @ParameterizedTest
  @EnumSource
  void theTimeOutEndsEveryPhaseForGood(DrainPhase phase) {
    for (Event later : Event.values()) {
      assertThat(phase.after(Event.OUT_OF_TIME).after(later)).isEqualTo(DrainPhase.OVER);
    }
  }
}
