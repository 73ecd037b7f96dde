package io.gpuguard.executor;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.gpuguard.config.Settings;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.protocol.Question;
import java.io.Serializable;
import java.lang.reflect.Field;
import java.time.Duration;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskContext$;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(60)
class SuspectIsolationTest {
  private final AtomicInteger questions = new AtomicInteger();
  private final CountDownLatch driverAnswers = new CountDownLatch(1);
  private final SuspectIsolation admission =
      new SuspectIsolation(
          new Settings(new SparkConf(false).set("spark.gpuGuard.halt.deadline", "50ms")),
          new DriverLink() {
            @Override
            public <A extends Serializable> A ask(Question<A> question)
                throws InterruptedException {
              questions.incrementAndGet();
              driverAnswers.await();
              return null;
            }
          });

  private void run(String counter, int value) throws IllegalAccessException {
    TaskContext task = TaskContext$.MODULE$.empty();
    Field field = FieldUtils.getField(task.getClass(), counter, true);
    field.setInt(task, value);
    admission.enter(task);
    admission.leave();
  }

  @Test
  void onlyARetriedTaskAsksTheDriver() throws Exception {
    run("attemptNumber", 0);
    assertThat(questions).hasValue(0);
    run("stageAttemptNumber", 1);
    await().until(() -> questions.get() == 1);
  }

  @Test
  void aDriverThatDoesNotAnswerIsWaitedForOnceUntilItDoes() throws Exception {
    run("attemptNumber", 1);
    run("attemptNumber", 2);
    await().during(Duration.ofMillis(100)).until(() -> questions.get() == 1);
    driverAnswers.countDown();
    await()
        .untilAsserted(
            () -> {
              run("attemptNumber", 3);
              assertThat(questions).hasValueGreaterThan(1);
            });
  }
}
