package io.gpuguard.record;

import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonValue;
import java.util.Locale;
import org.apache.commons.lang3.EnumUtils;

/** How an incident came to light. */
public enum Detection {
  EXCEPTION("cuDF's exception type"),
  DRIVER_LOG("the CUDA driver's error log"),
  PROBE("the probe, after a task failed"),
  RESULT_CHECK("the probe, before a task's result was used"),
  WATCHDOG("the watchdog"),
  ERROR_STREAK("a streak of CUDA errors"),
  NVML("NVML"),
  HANG("a probe that stayed blocked"),
  CORE_DUMP("a GPU core dump being written"),
  NO_CONTEXT("a look at the GPU, after a task failed with no context"),
  FAILED_START("the executor's failure to start"),
  EXIT("its exit code"),
  STALL("tasks that stood still"),
  /** A value from a later release. */
  UNKNOWN("unknown means");

  public final String phrase;

  Detection(String phrase) {
    this.phrase = phrase;
  }

  @JsonCreator
  static Detection parse(String name) {
    return EnumUtils.getEnumIgnoreCase(Detection.class, name, UNKNOWN);
  }

  @JsonValue
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
