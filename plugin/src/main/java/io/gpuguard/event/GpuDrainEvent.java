package io.gpuguard.event;

import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.record.Drain;
import io.gpuguard.record.Json;
import org.apache.spark.scheduler.SparkListenerEvent;

/** Follows an incident's event, when its executor has handed on what it could. */
@JsonIgnoreProperties(ignoreUnknown = true)
public final class GpuDrainEvent implements SparkListenerEvent {
  @JsonProperty private final String incidentId;
  @JsonProperty private final Drain drain;

  /** For the plugin and for Spark's event log reader. */
  @JsonCreator
  public GpuDrainEvent(
      @JsonProperty("incidentId") String incidentId, @JsonProperty("drain") Drain drain) {
    this.incidentId = incidentId;
    this.drain = drain;
  }

  public String incidentId() {
    return incidentId;
  }

  /** One line for people. */
  public String summary() {
    return drain.summary();
  }

  /** The final value of the incident's {@code drain} field. */
  public String json() {
    return Json.write(drain);
  }
}
