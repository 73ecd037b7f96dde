package io.gpuguard.event;

import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.record.Aftermath;
import io.gpuguard.record.Json;
import org.apache.spark.scheduler.SparkListenerEvent;

/**
 * Under {@code action=log}, follows an incident's event whenever more is known of what came after
 * it.
 */
@JsonIgnoreProperties(ignoreUnknown = true)
public final class GpuTrialEvent implements SparkListenerEvent {
  @JsonProperty private final String incidentId;
  @JsonProperty private final Aftermath aftermath;

  /** For the plugin and for Spark's event log reader. */
  @JsonCreator
  public GpuTrialEvent(
      @JsonProperty("incidentId") String incidentId,
      @JsonProperty("aftermath") Aftermath aftermath) {
    this.incidentId = incidentId;
    this.aftermath = aftermath;
  }

  public String incidentId() {
    return incidentId;
  }

  /** The latest value of the incident's {@code aftermath} field. */
  public String json() {
    return Json.write(aftermath);
  }
}
