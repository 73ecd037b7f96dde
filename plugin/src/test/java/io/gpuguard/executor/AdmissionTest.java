package io.gpuguard.executor;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.config.Settings;
import java.lang.reflect.Field;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskContext$;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(60)
class AdmissionTest {
  private final List<CompletableFuture<Object>> questions = new CopyOnWriteArrayList<>();
  private final Admission admission =
      new Admission(
          new Settings(new SparkConf(false).set("spark.gpuGuard.halt.deadline", "50ms")),
          question -> {
            questions.add(new CompletableFuture<>());
            return questions.get(questions.size() - 1);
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
    assertThat(questions).isEmpty();
    run("stageAttemptNumber", 1);
    assertThat(questions).hasSize(1);
  }

  @Test
  void aDriverThatDoesNotAnswerIsWaitedForOnceUntilItDoes() throws Exception {
    run("attemptNumber", 1);
    run("attemptNumber", 2);
    assertThat(questions).hasSize(1);
    questions.get(0).complete(null);
    run("attemptNumber", 3);
    assertThat(questions).hasSize(2);
  }
}
