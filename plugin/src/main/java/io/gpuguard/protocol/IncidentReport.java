package io.gpuguard.protocol;

import io.gpuguard.record.Incident;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** An incident, on its way to the driver. */
public final class IncidentReport implements Question<IncidentReport.Receipt> {
  private static final long serialVersionUID = 1;

  /** The driver's answer to an incident. */
  public static final class Receipt implements Serializable {
    private static final long serialVersionUID = 1;

    /** Whether the driver has logged the incident. If not, the executor prints it. */
    public final boolean recorded;

    /** Null if the executor has no reason to stay. */
    public final @Nullable DrainOrder drain;

    public Receipt(boolean recorded, @Nullable DrainOrder drain) {
      this.recorded = recorded;
      this.drain = drain;
    }
  }

  public final Incident incident;

  /** The names of the RDD blocks on a halted executor. Some may belong to local checkpoints. */
  public final List<String> blocks = new ArrayList<>();

  /** The ids of a halted executor's tasks that have not been stopped, or that have just ended. */
  public final List<Long> notStopped = new ArrayList<>();

  public IncidentReport(Incident incident) {
    this.incident = incident;
  }
}
