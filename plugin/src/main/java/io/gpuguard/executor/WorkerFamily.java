package io.gpuguard.executor;

import io.gpuguard.record.Gpu;
import io.gpuguard.shim.Watchers;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;
import org.apache.commons.io.FileUtils;
import org.apache.commons.io.FilenameUtils;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.math.NumberUtils;
import org.jspecify.annotations.Nullable;

/**
 * A Python worker and the processes that it has started. A process that descends from no worker
 * with the plugin's Python in it is a family of its own.
 */
final class WorkerFamily {
  private static final long IDLE = -1;

  final int worker;
  private final File home;
  private final Watchers watchers;

  /** Where its processes have had contexts. A context that is not a primary one names no GPU. */
  final List<Gpu> contexts = new CopyOnWriteArrayList<>();

  boolean reported;

  /** A watcher's report that its process's context is dead, and when the report came. */
  @Nullable WorkerFault dead;

  long deadSince;

  /** The dead context was a child's, which has been ended in case the task is waiting for it. */
  boolean mayBeForgiven;

  WorkerFamily(int worker, File home, Watchers watchers) {
    this.worker = worker;
    this.home = home;
    this.watchers = watchers;
  }

  File file(String name) {
    return new File(home, name);
  }

  /** Returns the worker's task, or null while the worker is idle. */
  @Nullable Long taskId() {
    long[] numbers = taskFile();
    return numbers.length == 0 || numbers[0] == IDLE ? null : numbers[0];
  }

  /**
   * The first and the last of the rows that the worker was working on, or null if it counts none.
   */
  long @Nullable [] rows() {
    long[] numbers = taskFile();
    return numbers.length < 3 ? null : Arrays.copyOfRange(numbers, 1, 3);
  }

  private long[] taskFile() {
    return Arrays.stream(StringUtils.split(ProcessTree.read(file("workers/" + worker + ".task"))))
        .mapToLong(number -> NumberUtils.toLong(number, IDLE))
        .toArray();
  }

  boolean isGone() {
    return ProcessTree.parentOf(worker) == 0;
  }

  /** Whether the worker runs the plugin's Python. One under PEX does not. */
  boolean isHooked() {
    return file("workers/" + worker + ".task").exists();
  }

  boolean hasContext() {
    return !contexts.isEmpty();
  }

  boolean hasStartedCuda() {
    return hasContext() || filesIn("watched").length > 0;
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
      if (watchers.ask(worker, process) != Watchers.GONE && ProcessTree.parentOf(process) != 0) {
        live.add(process);
      }
    }
    return live;
  }

  /** The worker first. */
  List<Integer> processes() {
    return ProcessTree.withDescendants(worker);
  }

  /** A worker that is telling Spark why its task failed is left to end by itself. */
  void end(boolean workerToo) {
    Set<Integer> all =
        new LinkedHashSet<>(isHooked() ? processes() : ProcessTree.withDescendants(taskProcess()));
    // A process whose parent has died is no longer a descendant, so the watchers are asked too.
    all.addAll(probe());
    all.stream()
        .filter(process -> workerToo || process != worker)
        .forEach(process -> signal(process, Watchers.SIGKILL));
  }

  /** The process that Spark is talking to: a fork of its Python daemon, or else its own child. */
  private int taskProcess() {
    List<Integer> line = ProcessTree.lineOf(worker);
    boolean underPython = dead == null || dead.isUnderPython();
    return line.stream()
        .filter(process -> underPython && ProcessTree.isAFork(process))
        .findFirst()
        .orElse(line.isEmpty() ? worker : line.get(0));
  }

  /** Tells the worker first, which then watches whether its task waits for the child. */
  void endChild(int child) throws IOException {
    FileUtils.touch(file("workers/" + worker + "." + child + ".forgivable"));
    ProcessTree.withDescendants(child).forEach(process -> signal(process, Watchers.SIGKILL));
  }

  void signal(int process, int number) {
    watchers.signal(process, number);
  }

  void removeFiles() {
    Stream.of("watched", "workers", "inbox")
        .flatMap(folder -> Arrays.stream(filesIn(folder)))
        .forEach(FileUtils::deleteQuietly);
  }
}
