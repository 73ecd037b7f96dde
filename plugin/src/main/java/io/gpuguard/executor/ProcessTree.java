package io.gpuguard.executor;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.commons.lang3.ArrayUtils;
import org.apache.commons.lang3.StringUtils;

/** The processes under this executor, as /proc shows them. */
final class ProcessTree {
  private ProcessTree() {}

  static int self() {
    return Integer.parseInt(StringUtils.substringBefore(read(new File("/proc/self/stat")), " "));
  }

  /** From the executor's own child down to this process. Empty if it is not under the executor. */
  static List<Integer> lineOf(int process) {
    int executor = self();
    List<Integer> line = new ArrayList<>();
    for (int next = process; next != executor; next = parentOf(next)) {
      if (next == 0 || line.contains(next)) {
        return new ArrayList<>();
      }
      line.add(0, next);
    }
    return line;
  }

  /** The process comes first. None if its id has gone to a process that is not this executor's. */
  static List<Integer> withDescendants(int process) {
    Map<Integer, List<Integer>> children = new HashMap<>();
    for (String name :
        Objects.requireNonNull(new File("/proc").list((dir, id) -> StringUtils.isNumeric(id)))) {
      children
          .computeIfAbsent(parentOf(Integer.parseInt(name)), parent -> new ArrayList<>())
          .add(Integer.valueOf(name));
    }
    List<Integer> all =
        lineOf(process).isEmpty() ? new ArrayList<>() : new ArrayList<>(Arrays.asList(process));
    for (int i = 0; i < all.size(); i++) {
      all.addAll(children.getOrDefault(all.get(i), Collections.emptyList()));
    }
    return all;
  }

  /** 0 for a process that has ended, even if nobody has yet waited for it. */
  static int parentOf(int process) {
    String[] fields = stat(process);
    return fields.length < 2 || fields[0].equals("Z") ? 0 : Integer.parseInt(fields[1]);
  }

  static boolean isAFork(int process) {
    return file(process, "cmdline").equals(file(parentOf(process), "cmdline"));
  }

  /** Changes whenever the process has used the CPU, read, written or woken up. */
  static String activityOf(int process) {
    return Arrays.toString(ArrayUtils.subarray(stat(process), 11, 13))
        + file(process, "io")
        + StringUtils.substringAfter(file(process, "status"), "voluntary_ctxt_switches");
  }

  /**
   * Returns the fields of /proc/PID/stat from the third on. The second, the name, may hold any
   * character.
   */
  private static String[] stat(int process) {
    return StringUtils.split(StringUtils.substringAfterLast(file(process, "stat"), ")"));
  }

  private static String file(int process, String name) {
    return read(new File("/proc/" + process + "/" + name));
  }

  /** Empty if the file is not there. */
  static String read(File file) {
    try {
      return new String(Files.readAllBytes(file.toPath()), UTF_8);
    } catch (IOException gone) {
      return "";
    }
  }
}
