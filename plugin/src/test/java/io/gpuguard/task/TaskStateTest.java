package io.gpuguard.task;

import static java.util.stream.Collectors.toList;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.task.TaskState.Event;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class TaskStateTest {
  private static TaskState after(Event... events) {
    TaskState state = TaskState.RUNNING;
    for (Event event : events) {
      state = state.after(event);
    }
    return state;
  }

  @Test
  void onlyATaskThatIsAllowedOrHasCommittedSucceeds() {
    assertThat(after(Event.SUCCEED)).isEqualTo(TaskState.RUNNING);
    assertThat(after(Event.ALLOW, Event.SUCCEED)).isEqualTo(TaskState.SUCCEEDED);
    assertThat(after(Event.STOP, Event.FOUND_COMMITTED, Event.STOP, Event.SUCCEED))
        .isEqualTo(TaskState.SUCCEEDED);
  }

  @Test
  void inAnyOrderAStoppedTaskNeverSucceedsAndASucceededOneNeverRunsAgain() {
    Random random = new Random(1);
    for (int run = 0; run < 10_000; run++) {
      Event[] events =
          random
              .ints(6, 0, Event.values().length)
              .mapToObj(i -> Event.values()[i])
              .toArray(Event[]::new);
      List<Event> order = Arrays.asList(events);
      List<TaskState> states =
          IntStream.rangeClosed(1, events.length)
              .mapToObj(n -> after(Arrays.copyOf(events, n)))
              .collect(toList());
      int success = states.indexOf(TaskState.SUCCEEDED);
      if (success >= 0) {
        List<Event> before = order.subList(0, success);
        assertThat(before).as("%s", order).doesNotContain(Event.THREAD_STOPPED);
        assertThat(!before.contains(Event.STOP) || before.contains(Event.FOUND_COMMITTED))
            .as("%s", order)
            .isTrue();
        assertThat(states.subList(success, states.size())).containsOnly(TaskState.SUCCEEDED);
      }
    }
  }
}
