package io.gpuguard.executor.evidence;

import io.gpuguard.device.GpuIdentity;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.Incident;
import java.io.IOException;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.util.Collections;
import java.util.List;
import java.util.Properties;
import org.apache.commons.lang3.math.NumberUtils;
import org.jspecify.annotations.Nullable;

/** What is known of a fault in a Python worker or its child, not yet redacted. */
public final class WorkerFault {
  public final int worker;
  public final int process;
  private final Properties word = new Properties();
  public @Nullable Long taskId;
  public boolean foundByTimer;
  public List<Incident.Task> unverified = Collections.emptyList();

  // These two are the JSON of a worker whose task has failed.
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

  void nameGpu(GpuIdentity identity) {
    String uuid = word.getProperty("uuid");
    if (uuid != null) {
      identity.contextOn(uuid, word.getProperty("pciBusId"), word.getProperty("name"));
    }
  }

  int code() {
    return startError != 0 ? startError : NumberUtils.toInt(word.getProperty("code"));
  }

  String command() {
    return word.getProperty("command", "").trim();
  }

  /** Null unless it crashed. */
  Incident.@Nullable Exit exit() {
    int signal = NumberUtils.toInt(word.getProperty("signal"));
    return signal == 0 ? null : Incident.Exit.of(Incident.Exit.SIGNALLED + signal);
  }

  Detection detection() {
    if (startError != 0 || exit() != null) {
      return startError != 0 ? Detection.NO_CONTEXT : Detection.EXIT;
    }
    return exception != null
        ? Detection.PROBE
        : foundByTimer ? Detection.WATCHDOG : Detection.RESULT_CHECK;
  }
}
