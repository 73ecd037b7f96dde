package io.gpuguard.event;

import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.record.Json;
import io.gpuguard.record.Quarantine;
import org.apache.spark.scheduler.SparkListenerEvent;

/** What {@code action=log} posts in place of a {@link GpuQuarantineEvent}, on which people act. */
@JsonIgnoreProperties(ignoreUnknown = true)
public final class GpuWouldQuarantineEvent implements SparkListenerEvent {
  @JsonProperty private final Quarantine quarantine;

  /** For the plugin and for Spark's event log reader. */
  @JsonCreator
  public GpuWouldQuarantineEvent(@JsonProperty("quarantine") Quarantine quarantine) {
    this.quarantine = quarantine;
  }

  public String json() {
    return Json.write(quarantine);
  }
}
