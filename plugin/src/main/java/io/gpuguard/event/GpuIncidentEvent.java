package io.gpuguard.event;

import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Summary;
import org.apache.spark.scheduler.SparkListenerEvent;

/** Reaches {@code SparkListener.onOtherEvent} and the event log for each incident. */
@JsonIgnoreProperties(ignoreUnknown = true)
public final class GpuIncidentEvent implements SparkListenerEvent {
  @JsonProperty private final Incident incident;

  /** For the plugin and for Spark's event log reader. */
  @JsonCreator
  public GpuIncidentEvent(@JsonProperty("incident") Incident incident) {
    this.incident = incident;
  }

  public String executorId() {
    return incident.executorId;
  }

  public String host() {
    return incident.host;
  }

  /** One of {@code hardware}, {@code host}, {@code application} and {@code unknown}. */
  public String blame() {
    return incident.blame.target.toString();
  }

  /** A few lines for people, 8 KiB at most. */
  public String summary() {
    return Summary.of(incident);
  }

  /** The whole incident, as it is written to {@code incidentDir}. */
  public String json() {
    return Json.write(incident);
  }
}
