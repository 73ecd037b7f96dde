package io.gpuguard.driver;

import static org.assertj.core.api.Assertions.assertThat;

import org.apache.spark.ExecutorLostFailure;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.SparkListenerTaskStart;
import org.apache.spark.scheduler.TaskInfo;
import org.apache.spark.scheduler.TaskLocality;
import org.junit.jupiter.api.Test;
import scala.Option;

class LaunchedTasksTest {
  private final LaunchedTasks tasks = new LaunchedTasks();

  private TaskInfo start(long id) {
    TaskInfo task = new TaskInfo(id, 0, 0, 0, 0, "1", "host", TaskLocality.ANY(), false);
    tasks.started(new SparkListenerTaskStart(0, 0, task));
    return task;
  }

  private void lose(TaskInfo task) {
    tasks.ended(
        new SparkListenerTaskEnd(
            0,
            0,
            "ResultTask",
            new ExecutorLostFailure("1", false, Option.empty()),
            task,
            null,
            null));
  }

  @Test
  void aCrashListsTheTasksThatItEndedAndNotThoseThatWereRunAgainEarlier() {
    lose(start(1));
    lose(start(2));

    assertThat(tasks.executorRemoved("1")).extracting(task -> task.taskId).containsExactly(2L);
  }
}
