package io.gpuguard.child;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.gpuguard.record.Gpu;
import io.gpuguard.shim.DriverLog;
import io.gpuguard.shim.ProcessRecords;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.math.NumberUtils;
import org.jspecify.annotations.Nullable;

/** One process's record at one moment. records.h explains the fields. */
final class ProcessRecord {
  /** What the executor remembers of a process from one poll to the next. */
  static final class Notes {
    ChildState state = ChildState.HEALTHY;

    long faultedAt;
    long secondLineDueAt = Long.MAX_VALUE;

    /** The processes to kill with it after a fault. Null if the whole executor must halt. */
    @Nullable List<Integer> family;

    /** The incident that it was reported in, unless that halted the executor. */
    @Nullable String incidentId;

    /** The GPUs on which a worker's processes have had contexts. Null until one starts CUDA. */
    @Nullable List<Gpu> gpusUsed;

    private @Nullable Integer id;
  }

  final int place;
  final long serial;
  final long worker;
  final long batch;
  final long task;
  final boolean isAlive;
  final boolean hasFaulted;
  final int code;

  /** Whether its watcher stops it at a fault, which it doesn't under action=log. */
  final boolean holds;

  Notes notes = new Notes();
  private final Map<String, String> fields = new HashMap<>();

  /** Null if the place is free. */
  static @Nullable ProcessRecord read(ProcessRecords table, int place) {
    byte[] lines = table.read(place);
    return lines == null ? null : new ProcessRecord(place, new String(lines, UTF_8));
  }

  ProcessRecord(int place, String lines) {
    this.place = place;
    for (String line : StringUtils.split(lines, '\n')) {
      fields.put(StringUtils.substringBefore(line, "="), StringUtils.substringAfter(line, "="));
    }
    serial = number("serial");
    worker = number("worker");
    batch = number("batch");
    task = number("task");
    isAlive = is("alive");
    hasFaulted = is("faulted");
    code = (int) number("code");
    holds = is("holds");
  }

  static List<ProcessRecord> all(ProcessRecords table) {
    return IntStream.range(0, ProcessRecords.PLACES)
        .mapToObj(place -> read(table, place))
        .filter(Objects::nonNull)
        .collect(Collectors.toList());
  }

  /** Hands the notes on to a later reading of the same record, and returns that. */
  ProcessRecord followedBy(ProcessRecord later) {
    later.notes = notes;
    return later;
  }

  /** Its id as the executor sees it. Null if it has ended, or can't be identified for certain. */
  @Nullable Integer id() {
    if (isAlive && notes.id == null) {
      notes.id = ProcessTree.identify((int) number("pid"), text("namespace"));
    }
    return isAlive ? notes.id : null;
  }

  long number(String field) {
    return NumberUtils.toLong(text(field));
  }

  boolean is(String field) {
    return number(field) != 0;
  }

  String text(String field) {
    return fields.getOrDefault(field, "").trim();
  }

  boolean isAWorker() {
    return worker == serial;
  }

  boolean isAWorkerOf(long taskId) {
    return isAWorker() && task == taskId;
  }

  DriverLog.State log() {
    return DriverLog.stateOf((int) number("log_state"));
  }

  boolean holdsFailingCalls() {
    return holds && log() == DriverLog.State.COMPLETE;
  }

  /** By device number, the GPUs on which the process has had a primary context. */
  Map<Long, Gpu> gpus() {
    Map<Long, Gpu> gpus = new TreeMap<>();
    for (String key : fields.keySet()) {
      String[] parts = text(key).split("\\|", 4);
      if (key.startsWith("gpu.") && parts.length == 4 && !parts[0].isEmpty()) {
        String device = StringUtils.substringAfter(key, ".");
        gpus.put(
            Long.valueOf(device),
            Gpu.of(
                "GPU-" + parts[0],
                StringUtils.trimToNull(parts[1]),
                StringUtils.trimToNull(parts[3]),
                parts[2].isEmpty() ? null : device));
      }
    }
    return gpus;
  }
}
