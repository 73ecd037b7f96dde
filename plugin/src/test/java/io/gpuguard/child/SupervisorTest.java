package io.gpuguard.child;

import static java.util.stream.Collectors.toList;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.config.Settings;
import io.gpuguard.shim.ProcessRecords;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.SparkConf;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Processes start, fault, crash, exit and restart, and tasks come and go, in a seeded random order.
 */
class SupervisorTest implements Supervisor.Actions {
  // As in driver_log.h.
  private static final int LOG_COMPLETE = 3;
  private static final int LOG_NO_CODE = 4;

  private static final class Process {
    final Map<String, Long> fields = new HashMap<>();
    final ProcessRecord.Notes notes = new ProcessRecord.Notes();
    boolean usersStopped;
    int incidents;

    ProcessRecord read() {
      ProcessRecord record = new ProcessRecord(0, StringUtils.join(fields.entrySet(), "\n"));
      record.notes = notes;
      return record;
    }

    boolean is(String field) {
      return fields.getOrDefault(field, 0L) != 0;
    }

    void set(String field, long value) {
      fields.put(field, value);
    }
  }

  private final Map<Long, Process> all = new LinkedHashMap<>();
  private final Map<Long, Process> recorded = new LinkedHashMap<>();
  private final Set<Long> runningTasks = new HashSet<>();
  private final Set<Process> failedTheirTask = new HashSet<>();
  private final Supervisor supervisor =
      new Supervisor(new Settings(new SparkConf(false)), runningTasks::contains, this);
  private long now;

  static LongStream seeds() {
    return LongStream.range(0, 300);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void eachFaultIsOneIncidentAndNothingStaysHeld(long seed) {
    Random random = new Random(seed);
    for (int step = 0; step < 60; step++) {
      step(random);
      now += random.nextInt(200);
      if (random.nextBoolean()) {
        look(ProcessRecords.NO_TASK);
      }
    }
    for (int turn = 0; turn < 2; turn++) {
      look(ProcessRecords.NO_TASK);
      now += Supervisor.CODE_MILLIS;
    }
    assertThat(all.values())
        .as("held")
        .noneMatch(process -> process.is("faulted") && process.is("alive"));

    runningTasks.clear();
    all.values().forEach(process -> process.set("alive", 0));
    look(ProcessRecords.NO_TASK);
    assertThat(recorded).as("records that were never freed").isEmpty();
    assertThat(all.values())
        .allSatisfy(
            process -> {
              assertThat(process.incidents)
                  .isEqualTo(process.is("faulted") || failedTheirTask.contains(process) ? 1 : 0);
              assertThat(process.usersStopped).isEqualTo(process.is("faulted"));
            });
  }

  @Test
  void theWaitForACallsSecondLogLineBeginsAtItsFirst() {
    start(new Random(0), null);
    Process worker = all.get(1L);
    worker.set("runs_python", 1);
    worker.set("faulted", 1);
    worker.set("has_looked_for_gpus", 1);
    worker.set("log_state", LOG_COMPLETE);
    worker.set("code", 700);
    look(ProcessRecords.NO_TASK);
    now += 2 * Supervisor.SECOND_LINE_MILLIS;
    worker.set("log_state", LOG_NO_CODE);
    look(ProcessRecords.NO_TASK);
    assertThat(worker.incidents).isZero();

    now += Supervisor.SECOND_LINE_MILLIS;
    look(ProcessRecords.NO_TASK);
    assertThat(worker.incidents).isOne();
  }

  @ParameterizedTest
  @CsvSource({"true,0", "true,1", "false,0", "false,1"})
  void aCallBetweenItsTwoLogLinesIsNotTakenForOneThatGotAway(boolean logsItsCode, int runsPython) {
    start(new Random(0), null);
    Process worker = all.get(1L);
    worker.set("runs_python", runsPython);
    worker.set("faulted", 1);
    worker.set("has_looked_for_gpus", 1);
    worker.set("log_state", LOG_NO_CODE);
    look(ProcessRecords.NO_TASK);
    now += 100;
    worker.set("code", 700);
    look(ProcessRecords.NO_TASK);
    assertThat(worker.incidents).as("once the probe has found the code").isZero();

    if (logsItsCode) {
      worker.set("log_state", LOG_COMPLETE);
      worker.set("has_left_its_detail", 1);
    } else {
      now += Supervisor.SECOND_LINE_MILLIS;
    }
    look(ProcessRecords.NO_TASK);
    assertThat(worker.incidents).isOne();
  }

  private void step(Random random) {
    List<Process> alive =
        all.values().stream().filter(process -> process.is("alive")).collect(toList());
    Process some = alive.isEmpty() ? null : alive.get(random.nextInt(alive.size()));
    int what = some == null ? 0 : random.nextInt(8);
    if (what <= 1) {
      start(random, some);
    } else if (what == 2) {
      some.set("faulted", 1);
    } else if (what == 3 && some.is("faulted")) {
      some.set(
          Arrays.asList("code", "has_looked_for_gpus", "has_left_its_detail")
              .get(random.nextInt(3)),
          700);
    } else if (what == 4 || what == 5) {
      some.set("signal", what == 4 ? 6 : 0);
      some.set("alive", 0);
    } else if (what >= 6 && !runningTasks.isEmpty()) {
      long task = new ArrayList<>(runningTasks).get(random.nextInt(runningTasks.size()));
      if (what == 6) {
        Map<Boolean, List<Process>> crashed =
            recorded.values().stream()
                .filter(
                    process ->
                        process.fields.get("task") == task
                            && process.is("signal")
                            && !process.is("faulted"))
                .collect(
                    Collectors.partitioningBy(
                        process ->
                            process.fields.get("worker").equals(process.fields.get("serial"))));
        // A worker's crash, and the crash of the last child to start.
        failedTheirTask.addAll(crashed.get(true));
        crashed.get(false).stream()
            .reduce((earlier, later) -> later)
            .ifPresent(failedTheirTask::add);
        look(task);
      }
      runningTasks.remove(task);
    }
  }

  /** A worker with a new task, a child of another process's worker, or a program of the JVM's. */
  private void start(Random random, Process parent) {
    long serial = all.size() + 1;
    int kind = parent == null ? 0 : random.nextInt(3);
    Process process = new Process();
    process.set("serial", serial);
    process.set("holds", 1);
    process.set("alive", 1);
    process.set("runs_python", random.nextInt(2));
    process.set("log_state", 1 + 2 * random.nextInt(2));
    process.set(
        "worker",
        kind == 0
            ? serial
            : kind == 1 ? parent.fields.get("worker") : ProcessRecords.UNDER_THE_JVM);
    process.set(
        "task",
        kind == 0 ? serial : kind == 1 ? parent.fields.get("task") : ProcessRecords.NO_TASK);
    if (kind == 0) {
      runningTasks.add(serial);
    }
    all.put(serial, process);
    recorded.put(serial, process);
  }

  private void look(long failedTask) {
    supervisor.look(
        recorded.values().stream().map(Process::read).collect(toList()), failedTask, now);
  }

  @Override
  public void stopItsUsers(ProcessRecord process) {
    all.get(process.serial).usersStopped = true;
  }

  @Override
  public void letItGoOn(ProcessRecord process) {
    assertThat(all.get(process.serial).usersStopped).isTrue();
  }

  @Override
  public void report(ProcessRecord process) {
    all.get(process.serial).incidents++;
  }

  @Override
  public void end(ProcessRecord process) {
    assertThat(all.get(process.serial).usersStopped).as("nobody may see it end").isTrue();
    all.get(process.serial).set("alive", 0);
  }

  @Override
  public void forget(ProcessRecord process) {
    assertThat(recorded.remove(process.serial).is("alive")).isFalse();
  }
}
