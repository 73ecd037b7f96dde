package io.gpuguard.executor.python;

import static java.util.stream.Collectors.toList;

import io.gpuguard.shim.Watchers;
import io.gpuguard.support.Optionally;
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

/** Where a task's Python processes were at one look. gpu_guard_stacks.py is the other half. */
public final class Whereabouts {
  private static final long ANSWER_MILLIS = 500;
  private static final int MAX_PROCESSES = 64;
  private static final Pattern IN_PYSPARK =
      Pattern.compile(
          ".*\\n(.*/socket\\.py\".*\\n)?.*/pyspark/(serializers|taskcontext|sql/pandas/serializers)\\.py\"");

  private final Map<Integer, String> states = new LinkedHashMap<>();
  private final Set<String> stacks = new LinkedHashSet<>();
  public final boolean moved;

  Whereabouts(List<Family> families, @Nullable Whereabouts before) {
    boolean answeredLate = false;
    for (Family family : families) {
      List<Integer> all = family.processes().stream().limit(MAX_PROCESSES).collect(toList());
      List<Integer> pythons =
          all.stream().filter(process -> hasHandlers(family, process)).collect(toList());
      for (int process : pythons) {
        // It was in native code at the last look, and has since come back.
        answeredLate |= FileUtils.deleteQuietly(pulse(family, process));
        family.signal(process, Watchers.SIGURG);
      }
      await(() -> pythons.stream().allMatch(process -> pulse(family, process).exists()));
      // Of any other program, only its reading and writing can be seen.
      all.forEach(
          process ->
              states.put(
                  process,
                  pythons.contains(process)
                      ? stateOf(family, process)
                      : Family.read(new File("/proc/" + process + "/io"))));
    }
    // The plugin's own wait for a blocked probe is no stall.
    moved =
        before == null
            || answeredLate
            || !states.equals(before.states)
            || stacks().contains("gpu_guard_probe.py");
  }

  /** Whether a lone worker is in PySpark's own code, waiting for its input or for other ranks. */
  public boolean waits() {
    return states.size() == 1 && IN_PYSPARK.matcher(stacks()).lookingAt();
  }

  /** Processes that are in the same place appear once. */
  public String stacks() {
    return String.join("", stacks);
  }

  private String stateOf(Family family, int process) {
    String answer = Family.read(pulse(family, process));
    if (!answer.isEmpty()) {
      FileUtils.deleteQuietly(pulse(family, process));
      stacks.add(StringUtils.substringAfter(answer, "\n"));
      return answer;
    }
    // Its interpreter is not running. This handler needs neither that nor Python's lock.
    File dump = dump(family);
    new Optionally("could not clear a Python worker's stacks")
        .run(() -> Files.write(dump.toPath(), new byte[0]));
    family.signal(process, Watchers.SIGWINCH);
    await(() -> dump.length() > 0);
    for (long size = -1; size != dump.length(); LockSupport.parkNanos(20_000_000)) {
      size = dump.length();
    }
    String text = Family.read(dump).replaceAll("(?i)(current )?thread 0x\\p{XDigit}+", "Thread");
    stacks.add(text);
    return text;
  }

  /** One that has closed the file might have another under its number. */
  private static boolean hasHandlers(Family family, int process) {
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

  private static File pulse(Family family, int process) {
    return family.file("workers/" + process + ".pulse");
  }

  private static File dump(Family family) {
    return family.file("workers/" + family.worker + ".stacks");
  }

  private static void await(BooleanSupplier condition) {
    long deadline = Threads.now() + ANSWER_MILLIS;
    while (!condition.getAsBoolean() && Threads.now() < deadline) {
      LockSupport.parkNanos(5_000_000);
    }
  }
}
