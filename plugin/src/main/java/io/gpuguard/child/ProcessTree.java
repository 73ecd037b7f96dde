package io.gpuguard.child;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import io.gpuguard.device.MemoryHolder;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.commons.lang3.ArrayUtils;
import org.apache.commons.lang3.StringUtils;
import org.jspecify.annotations.Nullable;

/** The processes under this executor, as /proc shows them. */
final class ProcessTree {
  private static final int SELF =
      Integer.parseInt(StringUtils.substringBefore(read(new File("/proc/self/stat")), " "));

  private ProcessTree() {}

  /** From the executor's own child down to this process. Empty if it is not under the executor. */
  static List<Integer> lineOf(int process) {
    List<Integer> line = new ArrayList<>();
    for (int next = process; next != SELF; next = parentOf(next)) {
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
    all("/proc")
        .forEach(id -> children.computeIfAbsent(parentOf(id), parent -> new ArrayList<>()).add(id));
    List<Integer> all =
        lineOf(process).isEmpty() ? new ArrayList<>() : new ArrayList<>(Arrays.asList(process));
    for (int i = 0; i < all.size(); i++) {
      all.addAll(children.getOrDefault(all.get(i), Collections.emptyList()));
    }
    return all;
  }

  /** 0 for a process that has ended, even if nobody has yet waited for it. */
  static int parentOf(int process) {
    String[] fields = stat(process, process);
    return fields.length < 2 || fields[0].equals("Z") ? 0 : Integer.parseInt(fields[1]);
  }

  static boolean isAFork(int process) {
    return file(process, "cmdline").equals(file(parentOf(process), "cmdline"));
  }

  /** The process that Spark is talking to: a fork of its Python daemon, or else its own child. */
  static @Nullable Integer workerAbove(int process) {
    List<Integer> line = lineOf(process);
    return line.stream()
        .filter(ProcessTree::isAFork)
        .findFirst()
        .orElse(line.isEmpty() ? null : line.get(0));
  }

  /**
   * Translates an id from a process's own PID namespace. Null unless exactly that process is found.
   */
  static @Nullable Integer identify(int ownId, String namespace) {
    if (namespace.isEmpty()) {
      return null;
    } else if (namespace.equals(link(SELF, "ns/pid"))) {
      return ownId;
    }
    Pattern innermostId = Pattern.compile("(?m)^NSpid:.*\\s" + ownId + "$");
    return all("/proc")
        .filter(id -> namespace.equals(link(id, "ns/pid")))
        .filter(id -> innermostId.matcher(file(id, "status")).find())
        .findAny()
        .orElse(null);
  }

  static String link(int process, String name) {
    try {
      return Files.readSymbolicLink(Paths.get("/proc/" + process + "/" + name)).toString();
    } catch (IOException goneOrAnotherUsers) {
      return "";
    }
  }

  static Stream<Integer> all(String directory) {
    return Arrays.stream(
            ArrayUtils.nullToEmpty(
                new File(directory).list((dir, id) -> StringUtils.isNumeric(id))))
        .map(Integer::valueOf);
  }

  static boolean isPaused(int process) {
    return ArrayUtils.indexOf(stat(process, process), "T") == 0;
  }

  /**
   * Changes whenever a thread of the process has used the CPU or woken up. The watcher's thread is
   * left out.
   */
  static String activityOf(int process) {
    return all("/proc/" + process + "/task")
        .filter(thread -> !file(thread, "comm").startsWith("gpu-guard"))
        .map(
            thread ->
                Arrays.toString(ArrayUtils.subarray(stat(process, thread), 11, 13))
                    + StringUtils.substringAfter(file(thread, "status"), "voluntary_ctxt_switches"))
        .collect(joining());
  }

  /**
   * Returns the fields of a thread's stat file from the third on. The second, the name, may hold
   * any character.
   */
  private static String[] stat(int process, int thread) {
    return StringUtils.split(
        StringUtils.substringAfterLast(file(process, "task/" + thread + "/stat"), ")"));
  }

  static String file(int process, String name) {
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

  static MemoryHolder asAHolder(int process) {
    List<Integer> line = lineOf(process);
    if (line.isEmpty()) {
      return process == SELF ? MemoryHolder.JVM : MemoryHolder.STRANGER;
    }
    return line.size() == 2 && isAFork(process) ? MemoryHolder.WORKER : MemoryHolder.CHILD;
  }
}
