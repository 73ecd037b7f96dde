package io.gpuguard.executor;

import static java.util.stream.Collectors.toList;

import io.gpuguard.shim.Watchers;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.regex.Pattern;
import org.apache.commons.io.FileUtils;
import org.apache.commons.lang3.StringUtils;
import org.jspecify.annotations.Nullable;

/**
 * The stacks of a task's Python processes at one moment. gpu_guard_stacks.py writes them. It is
 * asked through files, because a signal would interrupt a native wait.
 */
final class PythonStacks {
  private static final long ANSWER_MILLIS = 500;
  private static final int MAX_PROCESSES = 64;
  private static final Pattern IN_PYSPARK =
      Pattern.compile(
          ".*\\n(.*/socket\\.py\".*\\n)?.*/pyspark/(serializers|taskcontext|sql/pandas/serializers)\\.py\"");

  private static final BestEffort ASKING =
      new BestEffort("could not ask a Python process for its stacks");

  private final Map<Integer, String> states = new LinkedHashMap<>();
  private final Set<String> stacks = new LinkedHashSet<>();
  final boolean moved;

  PythonStacks(List<WorkerFamily> families, @Nullable PythonStacks before) {
    boolean answeredLate = false;
    for (WorkerFamily family : families) {
      List<Integer> all = family.processes().stream().limit(MAX_PROCESSES).collect(toList());
      List<Integer> pythons =
          all.stream().filter(process -> hasHandlers(family, process)).collect(toList());
      for (int process : pythons) {
        // The process was in native code at the last look, and has since come back.
        answeredLate |= FileUtils.deleteQuietly(pulse(family, process));
        ASKING.run(
            () ->
                FileUtils.touch(family.file("workers/" + family.worker + "." + process + ".ask")));
      }
      await(() -> pythons.stream().allMatch(process -> pulse(family, process).exists()));

      all.forEach(
          process ->
              states.put(
                  process,
                  pythons.contains(process)
                      ? stateOf(family, process)
                      : ProcessTree.activityOf(process)));
    }
    // The plugin's own wait for a blocked probe is no stall.
    moved =
        before == null
            || answeredLate
            || !states.equals(before.states)
            || stacks().contains("gpu_guard_probe.py");
  }

  /** Whether a lone worker is in PySpark's own code, waiting for its input or for other ranks. */
  boolean waits() {
    return states.size() == 1 && IN_PYSPARK.matcher(stacks()).lookingAt();
  }

  /** Processes that are in the same place appear once. */
  String stacks() {
    return String.join("", stacks);
  }

  private String stateOf(WorkerFamily family, int process) {
    String answer = ProcessTree.read(pulse(family, process));
    if (answer.isEmpty()) {
      stacks.add("Python does not answer: a native call is holding the interpreter's lock.\n");
    } else {
      FileUtils.deleteQuietly(pulse(family, process));
      stacks.add(StringUtils.substringAfter(answer, "\n"));
    }
    return answer;
  }

  /**
   * Only for processes that are about to be ended. This signal's handler needs no interpreter, and
   * may crash one.
   */
  static String lastStacks(List<WorkerFamily> families) {
    StringBuilder all = new StringBuilder();
    for (WorkerFamily family : families) {
      File dump = dump(family);
      for (int process : family.processes()) {
        if (hasHandlers(family, process)) {
          long before = dump.length();
          family.signal(process, Watchers.SIGWINCH);
          await(() -> dump.length() > before);
          for (long size = -1; size != dump.length(); Threads.pause(20)) {
            size = dump.length();
          }
        }
      }
      all.append(ProcessTree.read(dump));
    }
    return all.length() == 0
        ? ""
        : "\n  Python, when it was ended:\n  " + all.toString().replace("\n", "\n  ");
  }

  /** A process that answers keeps this file open. */
  private static boolean hasHandlers(WorkerFamily family, int process) {
    File[] open = new File("/proc/" + process + "/fd").listFiles();
    return open != null
        && Arrays.stream(open)
            .anyMatch(
                descriptor -> {
                  try {
                    return Files.isSameFile(descriptor.toPath(), dump(family).toPath());
                  } catch (IOException closedMeanwhile) {
                    return false;
                  }
                });
  }

  private static File pulse(WorkerFamily family, int process) {
    return family.file("workers/" + family.worker + "." + process + ".pulse");
  }

  private static File dump(WorkerFamily family) {
    return family.file("workers/" + family.worker + ".stacks");
  }

  private static void await(BooleanSupplier condition) {
    long deadline = Threads.now() + ANSWER_MILLIS;
    while (!condition.getAsBoolean() && Threads.now() < deadline) {
      LockSupport.parkNanos(5_000_000);
    }
  }
}
