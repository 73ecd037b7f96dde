package io.gpuguard.executor.evidence;

import io.gpuguard.device.GpuIdentity;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Incident;
import io.gpuguard.shim.DriverLog;
import java.io.IOException;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.util.Properties;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.math.NumberUtils;
import org.jspecify.annotations.Nullable;

/** What is known of a fault in a process under the executor, not yet redacted. */
public final class WorkerFault {
  /** The Python worker that the process is or descends from, and else the process itself. */
  public final int worker;

  public final int process;
  private final Properties word = new Properties();
  public @Nullable Long taskId;
  public boolean foundByTimer;
  public boolean forgiven;
  public boolean hung;

  /** It was in a child of map_batches. */
  public boolean caught;

  /** The position in its partition of the row that map_batches has set aside. */
  public @Nullable Long badRow;

  /** The first and the last of the rows that the worker was working on. */
  public long @Nullable [] rows;

  /** Null until it has been reported, but a bad row's is chosen by its worker. */
  public @Nullable String incidentId;

  // These, and the task's id, are the JSON of a worker whose task has failed or is held.

  public @Nullable String heldIn;

  /** It has no context, and this is why CUDA could not start. */
  public int startError;

  public Incident.@Nullable Thrown exception;

  private WorkerFault(int worker, int process) {
    this.worker = worker;
    this.process = process;
  }

  /** From a watcher's message. */
  public static WorkerFault of(int worker, int process, String message) {
    WorkerFault fault = new WorkerFault(worker, process);
    try {
      fault.word.load(new StringReader(message));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return fault;
  }

  /** Libraries often touch device 0 in passing, so a mere context doesn't overrule Spark's word. */
  public void nameGpuUnlessAssigned(GpuIdentity identity) {
    if (!identity.isAssigned()) {
      nameGpu(identity);
    }
  }

  /** Its address is known only where CUDA_VISIBLE_DEVICES has not renumbered the devices. */
  public Gpu gpu() {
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

  public @Nullable String function() {
    return StringUtils.trimToNull(heldIn != null ? heldIn : word.getProperty("function"));
  }

  public boolean logIsComplete() {
    return logState() == DriverLog.State.COMPLETE;
  }

  public boolean logIsMissing() {
    return logState() == DriverLog.State.MISSING;
  }

  private DriverLog.State logState() {
    return DriverLog.stateOf(NumberUtils.toInt(word.getProperty("log")));
  }

  /** Only a watcher's message names the command, and any other is a Python worker's own. */
  public boolean isUnderPython() {
    return word.containsKey("underPython") || !word.containsKey("command") || process != worker;
  }

  /** See {@code Watchers.tagThread}. */
  public int taskTag() {
    return NumberUtils.toInt(word.getProperty("taskTag"));
  }

  public int code() {
    return startError != 0 ? startError : NumberUtils.toInt(word.getProperty("code"));
  }

  public String command() {
    return word.getProperty("command", "").trim();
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
