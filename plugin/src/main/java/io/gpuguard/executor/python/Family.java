package io.gpuguard.executor.python;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.gpuguard.executor.evidence.WorkerFault;
import io.gpuguard.incident.Incident;
import io.gpuguard.shim.Watchers;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.commons.io.FileUtils;
import org.apache.commons.io.FilenameUtils;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.math.NumberUtils;
import org.jspecify.annotations.Nullable;

/** A Python worker and the processes that it has started, as their files and /proc show them. */
final class Family {
  private static final long IDLE = -1;

  final int worker;
  private final File home;
  private final Watchers watchers;

  boolean hasContext;
  boolean reported;

  /** A watcher's word that its context is dead, and when it came. */
  @Nullable WorkerFault dead;

  long deadSince;

  Family(int worker, File home, Watchers watchers) {
    this.worker = worker;
    this.home = home;
    this.watchers = watchers;
  }

  File file(String name) {
    return new File(home, name);
  }

  /** Null while it is idle. */
  @Nullable Long taskId() {
    long id = NumberUtils.toLong(read(file("workers/" + worker + ".task")).trim(), IDLE);
    return id == IDLE ? null : id;
  }

  boolean isGone() {
    return parentOf(worker) == 0;
  }

  private File[] filesIn(String folder) {
    File[] own = file(folder).listFiles((dir, name) -> name.startsWith(worker + "."));
    return own == null ? new File[0] : own;
  }

  /** Has each process that has started CUDA probe now. Returns those that are still there. */
  List<Integer> probe() {
    List<Integer> live = new ArrayList<>();
    for (File watched : filesIn("watched")) {
      int process = Integer.parseInt(FilenameUtils.getExtension(watched.getName()));
      if (watchers.ask(worker, process) != Watchers.GONE && parentOf(process) != 0) {
        live.add(process);
      }
    }
    return live;
  }

  /** The tasks whose results went on while that process's probe was blocked. */
  List<Incident.Task> unverified(long process) {
    List<Incident.Task> tasks = new ArrayList<>();
    for (String line :
        new LinkedHashSet<>(
            Arrays.asList(
                StringUtils.split(read(file("unverified/" + worker + "." + process)), '\n')))) {
      String[] numbers = StringUtils.split(line);
      Incident.Task task = new Incident.Task();
      task.stage = Integer.parseInt(numbers[0]);
      task.partition = Integer.parseInt(numbers[1]);
      task.taskId = Long.parseLong(numbers[2]);
      tasks.add(task);
    }
    return tasks;
  }

  /** The worker first. None if its id has gone to a process that is not this executor's. */
  List<Integer> processes() {
    Map<Integer, List<Integer>> children = new HashMap<>();
    for (String name :
        Objects.requireNonNull(new File("/proc").list((dir, id) -> StringUtils.isNumeric(id)))) {
      int process = Integer.parseInt(name);
      children.computeIfAbsent(parentOf(process), parent -> new ArrayList<>()).add(process);
    }
    int executor =
        Integer.parseInt(StringUtils.substringBefore(read(new File("/proc/self/stat")), " "));
    return withDescendants(executor, children).contains(worker)
        ? withDescendants(worker, children)
        : new ArrayList<>();
  }

  private static List<Integer> withDescendants(int process, Map<Integer, List<Integer>> children) {
    List<Integer> all = new ArrayList<>(Arrays.asList(process));
    for (int i = 0; i < all.size(); i++) {
      all.addAll(children.getOrDefault(all.get(i), Collections.emptyList()));
    }
    return all;
  }

  /** A worker that is telling Spark why its task failed is left to end by itself. */
  void end(boolean workerToo) {
    Set<Integer> all = new LinkedHashSet<>(processes());
    // One whose parent has died is no descendant any more.
    all.addAll(probe());
    all.stream()
        .filter(process -> workerToo || process != worker)
        .forEach(process -> signal(process, Watchers.SIGKILL));
  }

  void signal(int process, int number) {
    watchers.signal(process, number);
  }

  void removeFiles() {
    Stream.of("watched", "workers", "unverified", "inbox")
        .flatMap(folder -> Arrays.stream(filesIn(folder)))
        .forEach(FileUtils::deleteQuietly);
  }

  /** 0 for a process that has ended, even if nobody has yet waited for it. */
  private static int parentOf(int process) {
    String[] fields =
        StringUtils.split(
            StringUtils.substringAfterLast(read(new File("/proc/" + process + "/stat")), ")"),
            null,
            3);
    return fields.length < 2 || fields[0].equals("Z") ? 0 : Integer.parseInt(fields[1]);
  }

  /** Empty if it is not there. */
  static String read(File file) {
    try {
      return new String(Files.readAllBytes(file.toPath()), UTF_8);
    } catch (IOException gone) {
      return "";
    }
  }
}
