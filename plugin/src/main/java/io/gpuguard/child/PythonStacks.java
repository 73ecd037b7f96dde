package io.gpuguard.child;

import static java.util.stream.Collectors.joining;

import io.gpuguard.shim.ProcessRecords;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.apache.commons.io.FileUtils;
import org.apache.commons.lang3.ObjectUtils;
import org.apache.commons.lang3.StringUtils;
import org.jspecify.annotations.Nullable;

/**
 * Finds out whether a task's Python processes move, with no signal and no look at their variables.
 * One that has started CUDA is asked through its watcher, since CUDA spins while it waits. For any
 * other, /proc says.
 */
final class PythonStacks {
  private static final long ANSWER_MILLIS = 500;
  private static final int MAX_PROCESSES = 64;
  private static final Pattern IN_PYSPARK =
      Pattern.compile(
          ".*\\n(.*/socket\\.py\".*\\n)?.*/pyspark/(serializers|taskcontext|sql/pandas/serializers)\\.py\"");

  private final ProcessRecords records;
  private final Descriptions descriptions;
  private final List<ProcessRecord> workers;
  private final List<Integer> tops = new ArrayList<>();

  /** By process id. */
  private final Map<Integer, ProcessRecord> known = new HashMap<>();

  PythonStacks(Faults faults, List<ProcessRecord> workers) {
    records = faults.records;
    this.workers = workers;
    descriptions = faults.descriptions;
    for (ProcessRecord process : faults.processes.values()) {
      Integer id = process.id();
      if (id != null) {
        known.put(id, process);
        if (workers.contains(process)) {
          tops.add(id);
        }
      }
    }
  }

  Children.Look look(Children.@Nullable Look before) {
    List<Integer> all = processes();
    Map<Integer, ProcessRecord> pythons =
        ask(all, ProcessRecords.SHOW_STACKS, process -> answerOf(process).endsWith("\n\n"));
    Children.Look look = new Children.Look();
    Set<String> stacks = new LinkedHashSet<>();
    for (int id : all) {
      ProcessRecord python = pythons.get(id);
      if (python != null) {
        String answer = answerOf(python);
        stacks.add(
            answer.isEmpty()
                ? "Python does not answer: a native call is holding the interpreter's lock.\n"
                : StringUtils.substringAfter(answer.trim(), "\n") + "\n");
        look.states.put(id, now(python).number("python_steps") + answer);
      } else if (!known.containsKey(id) || !known.get(id).is("waits_for_a_batch")) {
        look.states.put(id, ProcessTree.activityOf(id));
      }
    }
    // The plugin's own wait for a blocked probe is no stall.
    look.moved =
        before == null
            || !look.states.equals(before.states)
            || all.stream()
                .map(known::get)
                .anyMatch(process -> process != null && process.is("result_waited"));
    look.gpuProcessesStandStill =
        before != null
            && !pythons.isEmpty()
            && pythons.keySet().stream()
                .allMatch(id -> Objects.equals(look.states.get(id), before.states.get(id)));
    look.stacks = String.join("", stacks);
    look.waits =
        all.size() == 1 && (pythons.isEmpty() || IN_PYSPARK.matcher(look.stacks).lookingAt());
    look.rows = Descriptions.task(workers.get(0).task, workers.get(0), true);
    return look;
  }

  /** Only for processes that are about to be ended, and only for those that did not answer. */
  String lastStacks() {
    List<Integer> silent = processes();
    silent.removeIf(id -> known.containsKey(id) && !answerOf(known.get(id)).isEmpty());
    String all =
        ask(
                silent,
                ProcessRecords.SHOW_LAST_STACKS,
                process -> now(process).is("has_left_its_detail"))
            .values()
            .stream()
            .map(this::answerOf)
            .collect(joining());
    return all.isEmpty() ? "" : "\n  Python, when it was ended:\n  " + all.replace("\n", "\n  ");
  }

  private List<Integer> processes() {
    return tops.stream()
        .flatMap(top -> ProcessTree.withDescendants(top).stream())
        .limit(MAX_PROCESSES)
        .collect(Collectors.toCollection(ArrayList::new));
  }

  /** Returns those of the processes that can be asked. */
  private Map<Integer, ProcessRecord> ask(
      List<Integer> ids, int order, Predicate<ProcessRecord> hasAnswered) {
    Map<Integer, ProcessRecord> asked = new LinkedHashMap<>();
    for (int id : ids) {
      ProcessRecord process = known.get(id);
      if (process != null
          && process.is("is_watched")
          && process.is("runs_python")
          && !process.hasFaulted
          && !process.is("waits_for_a_batch")) {
        FileUtils.deleteQuietly(descriptions.detailOf(process));
        records.order(process.place, order);
        asked.put(id, process);
      }
    }
    long deadline = Threads.now() + ANSWER_MILLIS;
    while (!asked.values().stream().allMatch(hasAnswered) && Threads.now() < deadline) {
      Threads.pause(5);
    }
    return asked;
  }

  private String answerOf(ProcessRecord process) {
    return ProcessTree.read(descriptions.detailOf(process));
  }

  private ProcessRecord now(ProcessRecord process) {
    return ObjectUtils.defaultIfNull(ProcessRecord.read(records, process.place), process);
  }
}
