package io.gpuguard.incident;

import org.jspecify.annotations.Nullable;

/** A GPU that an application has stopped using. docs/incidents.md describes each field. */
public final class Quarantine extends Stored {
  private static final long serialVersionUID = 1;

  public int version = FORMAT_VERSION;
  public String kind = "quarantine";
  public String id = "";
  public String time = "";
  public String until = "";
  public String applicationId = "";
  public String host = "";
  public Gpu gpu = new Gpu();
  public @Nullable Boolean wholeHost;
  public boolean onSuspicion;
  public String reason = "";

  /** What is withheld, on its host. */
  public String label() {
    return Boolean.TRUE.equals(wholeHost) ? "every GPU" : Gpu.label(gpu);
  }

  public String summary() {
    return Text.line(
        "Quarantined "
            + label()
            + " on "
            + host
            + (onSuspicion ? " on suspicion" : "")
            + " until "
            + until
            + ": "
            + reason,
        2048);
  }
}
