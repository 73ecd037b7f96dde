package io.gpuguard.executor;

import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.config.Redactor;
import io.gpuguard.device.GpuIdentity;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.shim.DriverLog;
import io.gpuguard.support.Threads;
import java.io.IOException;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Properties;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.math.NumberUtils;
import org.jspecify.annotations.Nullable;

/**
 * What is known of a fault in a process under the executor, not yet redacted. The annotated fields
 * are read from the JSON that a Python worker sends.
 */
final class WorkerFault {
  /** The Python worker that the process is or descends from, and else the process itself. */
  final int worker;

  final int process;
  private final Properties word = new Properties();
  @JsonProperty @Nullable Long taskId;
  boolean foundByTimer;
  @JsonProperty boolean forgiven;
  boolean hung;

  /** The fault was in a child of map_batches. */
  boolean caught;

  /** The position in its partition of the row that map_batches has set aside. */
  @JsonProperty @Nullable Long badRow;

  /** The first and the last of the rows that the worker was working on. */
  long @Nullable [] rows;

  /**
   * The incident's id. Null until the fault has been reported, except for a bad row, whose worker
   * chooses the id.
   */
  @JsonProperty @Nullable String incidentId;

  @JsonProperty @Nullable String heldIn;

  /** The process has no context, and this is why CUDA could not start. */
  @JsonProperty int startError;

  @JsonProperty Incident.@Nullable Thrown exception;

  private WorkerFault(int worker, int process) {
    this.worker = worker;
    this.process = process;
  }

  /** From a watcher's message. */
  static WorkerFault of(int worker, int process, String message) {
    WorkerFault fault = new WorkerFault(worker, process);
    try {
      fault.word.load(new StringReader(message));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return fault;
  }

  /**
   * Libraries often touch device 0 in passing, so a mere context doesn't overrule Spark's
   * assignment.
   */
  void nameGpuUnlessAssigned(GpuIdentity identity) {
    if (!identity.isAssigned()) {
      nameGpu(identity);
    }
  }

  /** Its address is known only where CUDA_VISIBLE_DEVICES has not renumbered the devices. */
  Gpu gpu() {
    String uuid = word.getProperty("uuid");
    return Gpu.of(
        uuid == null ? null : "GPU-" + uuid,
        word.getProperty("pciBusId"),
        word.getProperty("name"),
        word.getProperty("device"));
  }

  void nameGpu(GpuIdentity identity) {
    String uuid = word.getProperty("uuid");
    if (uuid != null) {
      identity.contextOn(uuid, word.getProperty("pciBusId"), word.getProperty("name"));
    }
  }

  @Nullable String function() {
    return StringUtils.trimToNull(heldIn != null ? heldIn : word.getProperty("function"));
  }

  boolean logIsComplete() {
    return logState() == DriverLog.State.COMPLETE;
  }

  boolean logIsMissing() {
    return logState() == DriverLog.State.MISSING;
  }

  private DriverLog.State logState() {
    return DriverLog.stateOf(NumberUtils.toInt(word.getProperty("log")));
  }

  /** Only a watcher's message names the command, and any other is a Python worker's own. */
  boolean isUnderPython() {
    return word.containsKey("underPython") || !word.containsKey("command") || process != worker;
  }

  /** See {@code Watchers.tagThread}. */
  int taskTag() {
    return NumberUtils.toInt(word.getProperty("taskTag"));
  }

  int code() {
    return startError != 0 ? startError : NumberUtils.toInt(word.getProperty("code"));
  }

  String command() {
    return word.getProperty("command", "").trim();
  }

  /** Describes the process and its task, of which the list has one or none. */
  void addTo(
      Incident incident,
      List<RunningTask> task,
      boolean ended,
      EvidenceCollector pieces,
      Redactor redactor) {
    incident.id = Objects.toString(incidentId, incident.id);
    incident.badRow = badRow;
    incident.pythonWorker = new Incident.Worker();
    incident.pythonWorker.pid = worker;
    incident.pythonWorker.ended = ended && !forgiven;
    incident.pythonWorker.forgiven = forgiven ? true : null;
    incident.pythonWorker.startedByJvmTask = isUnderPython() ? null : true;
    if (process != worker || !isUnderPython()) {
      incident.pythonWorker.childPid = (long) process;
      incident.pythonWorker.childCommand = redactor.line(command(), 200);
    }
    incident.exit = exit();
    incident.cudaFunction = function();
    boolean aCallMayHaveReturned =
        incident.cudaCode != null && startError == 0 && !caught && !(ended && logIsComplete());
    incident.jobsThatMayHaveSentWrongRows = aCallMayHaveReturned ? new ArrayList<>() : null;
    incident.alone = task.isEmpty() ? null : true;
    Incident.Thrown thrown = exception;
    new TaskList(task, thrown == null || task.isEmpty() ? null : task.get(0), Threads.now())
        .addTo(incident, pieces, redactor, false);
    if (thrown != null) {
      pieces.add(
          "exception", () -> Stacks.redacted(thrown, redactor), safe -> incident.exception = safe);
    }
  }

  /** A check or a timer may find a fault many batches after the row that caused it. */
  void addRowsTo(Incident.Task task) {
    if (rows != null) {
      boolean foundAtOnce = caught || function() != null || exception != null || exit() != null;
      task.firstRow = foundAtOnce ? rows[0] : 0;
      task.lastRow = rows[1];
    }
  }

  /** Null unless it crashed. */
  Incident.@Nullable Exit exit() {
    int signal = NumberUtils.toInt(word.getProperty("signal"));
    return signal == 0 ? null : Incident.Exit.of(Incident.Exit.SIGNALLED + signal);
  }

  Detection detection() {
    if (startError != 0 || exit() != null) {
      return startError != 0 ? Detection.NO_CONTEXT : Detection.EXIT;
    } else if (hung || function() != null) {
      return hung ? Detection.HANG : Detection.DRIVER_LOG;
    }
    return exception != null
        ? Detection.PROBE
        : foundByTimer ? Detection.WATCHDOG : Detection.RESULT_CHECK;
  }
}
