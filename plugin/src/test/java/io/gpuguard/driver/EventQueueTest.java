package io.gpuguard.driver;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(60)
class EventQueueTest {
  private final EventQueue queue = new EventQueue();
  private final List<String> handled = new ArrayList<>();

  @AfterEach
  void stop() {
    queue.stop(() -> {}, 10_000);
  }

  @Test
  void aQuestionSeesEveryEarlierEventEvenOneThatWokeNothing() {
    queue.postWithoutWaking(() -> handled.add("first"));
    queue.post(
        () -> {
          throw new IllegalStateException("on purpose");
        });
    queue.postWithoutWaking(() -> handled.add("second"));
    assertThat(queue.<String>ask(handled::toString)).isEqualTo("[first, second]");
  }

  @Test
  void eventsGoOnWhileAQuestionAwaitsOneOfThem() {
    String answer =
        queue.askAndAwait(
            () -> {
              queue.post(() -> handled.add("job ended"));
              queue.post(() -> handled.add("later"));
              return queue.when(() -> !handled.isEmpty()).thenApply(met -> handled.toString());
            });
    assertThat(answer).isEqualTo("[job ended]");
  }

  @Test
  void stoppingEndsEveryWaitAndThenAnswersNothing() {
    queue.ask(() -> queue.when(() -> false).thenRun(() -> handled.add("wait ended")));
    queue.stop(() -> handled.add("closed"), 10_000);
    queue.stop(() -> handled.add("closed again"), 10_000);
    assertThat(queue.<Boolean>ask(() -> handled.add("too late"))).isNull();
    assertThat(handled).containsExactly("wait ended", "closed");
  }
}
