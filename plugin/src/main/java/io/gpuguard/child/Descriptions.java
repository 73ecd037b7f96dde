package io.gpuguard.child;

import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.device.GpuIdentity;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.shim.DriverLog;
import io.gpuguard.shim.ProcessRecords;
import io.gpuguard.support.BestEffort;
import java.io.File;
import java.util.ArrayList;
import java.util.Map;
import java.util.Objects;
import org.apache.commons.lang3.StringUtils;
import org.jspecify.annotations.Nullable;

/**
 * Fills in the part of an incident that only a process's record can tell. Nothing is redacted yet.
 */
final class Descriptions {
  /** What Python may leave in a process's one file of detail. */
  static final class Detail {
    @JsonProperty @Nullable Long taskId;
    @JsonProperty Incident.@Nullable Thrown exception;
  }

  private static final BestEffort READING =
      new BestEffort("could not read a Python process's stack");

  private final File home;
  private final GpuIdentity identity;

  Descriptions(File home, GpuIdentity identity) {
    this.home = home;
    this.identity = identity;
  }

  File detailOf(ProcessRecord process) {
    return new File(home, process.serial + ".detail");
  }

  private Detail read(@Nullable ProcessRecord process) {
    String text = process == null ? "" : ProcessTree.read(detailOf(process));
    Detail detail =
        text.startsWith("{") && text.endsWith("}")
            ? READING.get(() -> Json.MAPPER.readValue(text, Detail.class))
            : null;
    return detail == null ? new Detail() : detail;
  }

  Incident of(ProcessRecord process, @Nullable ProcessRecord worker) {
    Incident incident = new Incident();
    Detail detail = read(process);
    incident.exception =
        detail.exception != null || process.batch != 0 ? detail.exception : read(worker).exception;
    incident.cudaFunction = StringUtils.trimToNull(process.text("function"));
    if (incident.exception != null && incident.exception.type.equals("FailedCudaCall")) {
      incident.exception.message = incident.cudaFunction + " failed with code " + process.code;
    }
    boolean crashed = !process.hasFaulted && process.is("signal");
    int code =
        process.hasFaulted ? process.code : crashed ? 0 : (int) process.number("start_error");
    incident.cudaCode = code == 0 ? null : code;
    incident.exit =
        crashed ? Incident.Exit.of(Incident.Exit.SIGNALLED + (int) process.number("signal")) : null;
    incident.detectedBy =
        process.hasFaulted
            ? howFound(process, incident)
            : crashed ? Detection.EXIT : code != 0 ? Detection.NO_CONTEXT : Detection.HANG;
    boolean aCallMayHaveReturned = process.hasFaulted && !process.holdsFailingCalls();
    incident.jobsThatMayHaveSentWrongRows = aCallMayHaveReturned ? new ArrayList<>() : null;
    Long taskId =
        process.task != ProcessRecords.NO_TASK ? Long.valueOf(process.task) : detail.taskId;
    if (taskId != null) {
      // A check or a timer may find a fault many batches after the row that caused it.
      incident.tasks.add(
          task(
              taskId,
              process,
              incident.cudaFunction != null || incident.exception != null || crashed));
    }
    return incident;
  }

  static Incident.Task task(long id, ProcessRecord process, boolean foundAtOnce) {
    Incident.Task task = new Incident.Task();
    task.taskId = id;
    if (process.number("last_row") >= 0) {
      task.firstRow = foundAtOnce ? process.number("first_row") : 0;
      task.lastRow = process.number("last_row");
    }
    return task;
  }

  private static Detection howFound(ProcessRecord process, Incident incident) {
    if (incident.cudaFunction != null || process.log() == DriverLog.State.NO_CODE) {
      return Detection.DRIVER_LOG;
    }
    return incident.exception != null
        ? Detection.PROBE
        : process.is("was_asked") ? Detection.RESULT_CHECK : Detection.WATCHDOG;
  }

  /**
   * Tells the executor which GPU the fault was on. Behind a held call the probe can't say which of
   * several contexts is dead, and the assigned one is then the likeliest.
   */
  void nameTheGpuOf(ProcessRecord process) {
    Map<Long, Gpu> gpus = process.gpus();
    Gpu dead =
        gpus.size() == 1 ? gpus.values().iterator().next() : gpus.get(process.number("device"));
    if (dead != null) {
      name(dead);
    }
  }

  void name(Gpu gpu) {
    identity.contextOn(
        StringUtils.removeStart(Objects.requireNonNull(gpu.uuid), "GPU-"), gpu.pciBusId, gpu.name);
  }
}
