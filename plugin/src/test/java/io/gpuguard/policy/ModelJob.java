package io.gpuguard.policy;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.Stream;

/** A chain of stages, which Spark runs and retries by its own rules. */
final class ModelJob {
  enum Code {
    GOOD,
    FAULTS_ONCE,
    FAILS_ONCE,
    // These are bad.
    FAULTS,
    FAILS,
    KILLS_AFTER_SUCCESS,
    FAILS_TO_DESERIALISE,
    NEEDS_A_NEWER_DRIVER
  }

  final class Task {
    final ModelJob job = ModelJob.this;
    final int stage;
    final int index;
    Code code = Code.GOOD;
    long length;
    long faultPoint;
    int tries;

    /** Spark's count, which begins again with each attempt of the stage. */
    int failures;

    /** The executor that has it, or its output. Null while it is pending. */
    String on;

    boolean done;

    Task(int stage, int index) {
      this.stage = stage;
      this.index = index;
    }
  }

  final int id;
  final List<List<Task>> stages = new ArrayList<>();
  final Deque<Task> pending = new ArrayDeque<>();
  long submittedAt;
  long abandonedAt = Long.MAX_VALUE;

  /** The chance that any one try faults. */
  double raciness;

  boolean active;
  String ending;
  int running;
  private int current = -1;
  private int unfinished;

  ModelJob(int id) {
    this.id = id;
  }

  ModelJob addStage(int partitions, Consumer<Task> shape) {
    List<Task> tasks = new ArrayList<>();
    for (int i = 0; i < partitions; i++) {
      tasks.add(new Task(100 * id + stages.size(), i));
      shape.accept(tasks.get(i));
    }
    stages.add(tasks);
    return this;
  }

  Stream<Task> tasks() {
    return stages.stream().flatMap(List::stream);
  }

  boolean isInnocent() {
    return tasks().allMatch(task -> task.code.compareTo(Code.FAULTS) < 0);
  }

  int stage() {
    return 100 * id + current;
  }

  /** Submits the first stage that is needed and whose parent is whole. */
  void resubmit() {
    current = stages.size() - 1;
    while (current > 0 && !isWhole(current - 1)) {
      current--;
    }
    pending.clear();
    for (Task task : stages.get(current)) {
      task.failures = 0;
      if (!task.done && task.on == null) {
        pending.add(task);
      }
    }
    unfinished = (int) stages.get(current).stream().filter(task -> !task.done).count();
  }

  private boolean isWhole(int stage) {
    return stages.get(stage).stream().allMatch(task -> task.done);
  }

  /** A failure to fetch ends the stage's attempt. */
  boolean canFetch(Task task) {
    return task.stage % 100 == 0 || isWhole(task.stage % 100 - 1);
  }

  void succeeded(Task task) {
    task.done = true;
    task.failures = 0;
    if (task.stage == stage() && --unfinished == 0) {
      if (current == stages.size() - 1) {
        ending = ending == null ? "success" : ending;
      } else {
        resubmit();
      }
    }
  }

  /** Spark tries a task again before any that it has yet to try. */
  void retry(Task task, boolean charged) {
    task.on = null;
    if (task.stage == stage()) {
      pending.addFirst(task);
    }
    if (charged && ++task.failures == 4 && ending == null) {
      ending = "failed 4 times";
    }
  }

  void loseOutputsOf(String executor) {
    for (List<Task> stage : stages.subList(0, stages.size() - 1)) {
      for (Task task : stage) {
        if (task.done && executor.equals(task.on)) {
          task.done = false;
          unfinished += task.stage == stage() ? 1 : 0;
          retry(task, false);
        }
      }
    }
  }
}
