package io.gpuguard.driver;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.support.Threads;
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
    queue.stop(() -> {}, Threads.now() + 10_000);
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
    queue.stop(() -> handled.add("closed"), Threads.now() + 10_000);
    queue.stop(() -> handled.add("closed again"), Threads.now() + 10_000);
    assertThat(queue.<Boolean>ask(() -> handled.add("too late"))).isNull();
    assertThat(handled).containsExactly("wait ended", "closed");
  }

  @Test
  void aFullQueueDropsEventsButNoQuestionAndNotTheLastEvent() {
    for (int i = 0; i <= 100_000; i++) {
      queue.postWithoutWaking(() -> handled.add("event"));
    }
    assertThat(queue.<Integer>ask(handled::size)).isEqualTo(100_000);

    for (int i = 0; i <= 100_000; i++) {
      queue.postWithoutWaking(handled::clear);
    }
    Thread.currentThread().interrupt();
    queue.stop(() -> handled.add("closed"), Threads.now() + 10_000);

    assertThat(Thread.interrupted()).isTrue();
    assertThat(handled).containsExactly("closed");
  }
}
