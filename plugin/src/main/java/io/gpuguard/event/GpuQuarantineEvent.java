package io.gpuguard.event;

import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.record.Json;
import io.gpuguard.record.Quarantine;
import org.apache.spark.scheduler.SparkListenerEvent;

/** Reaches {@code SparkListener.onOtherEvent} and the event log when a GPU is quarantined. */
@JsonIgnoreProperties(ignoreUnknown = true)
public final class GpuQuarantineEvent implements SparkListenerEvent {
  @JsonProperty private final Quarantine quarantine;

  /** For the plugin and for Spark's event log reader. */
  @JsonCreator
  public GpuQuarantineEvent(@JsonProperty("quarantine") Quarantine quarantine) {
    this.quarantine = quarantine;
  }

  public String host() {
    return quarantine.host;
  }

  /** One line for people. */
  public String summary() {
    return quarantine.summary();
  }

  public String json() {
    return Json.write(quarantine);
  }
}
