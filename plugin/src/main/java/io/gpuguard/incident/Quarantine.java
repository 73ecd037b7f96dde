package io.gpuguard.incident;

import java.time.Duration;
import java.time.Instant;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A GPU that is withheld or, by its kind, a step toward or away from that. docs/reference.md
 * describes each field.
 */
public final class Quarantine extends Stored {
  public static final String QUARANTINE = "quarantine";

  /** Under action=log. It binds nobody. */
  public static final String WOULD_QUARANTINE = "would_quarantine";

  /** An incident on the GPU whose work then succeeded on another. */
  public static final String SUSPICION = "suspicion";

  public static final String RELEASE = "release";

  private static final long serialVersionUID = 1;

  public int version = FORMAT_VERSION;
  public String kind = QUARANTINE;
  public String id = "";
  public String time = "";
  public String until = "";
  public String applicationId = "";
  public @Nullable String user;
  public String host = "";
  public Gpu gpu = new Gpu();
  public @Nullable Boolean wholeHost;
  public boolean onSuspicion;
  public String reason = "";
  public @Nullable List<String> ends;
  public @Nullable Health health;
  public @Nullable Long tries;
  public @Nullable Long succeededElsewhere;

  public static boolean isKind(String kind) {
    return kind.equals(QUARANTINE)
        || kind.equals(WOULD_QUARANTINE)
        || kind.equals(SUSPICION)
        || kind.equals(RELEASE);
  }

  /** With no id or times yet. The GPU is null for the whole host. */
  public static Quarantine of(String kind, String host, @Nullable Gpu gpu, String reason) {
    Quarantine record = new Quarantine();
    record.kind = kind;
    record.host = host;
    record.gpu = gpu == null ? new Gpu() : gpu;
    record.wholeHost = gpu == null ? true : null;
    record.reason = reason;
    return record;
  }

  /** Begins its term now. The id ends with that time. */
  public void stamp(String idPrefix, Duration term) {
    Instant now = Instant.ofEpochMilli(System.currentTimeMillis());
    id = idPrefix + "-" + now.toEpochMilli();
    time = now.toString();
    until = now.plus(term).toString();
  }

  /** A copy. */
  public Quarantine as(String otherKind, String otherId, Instant end) {
    Quarantine copy = copy(this, Quarantine.class);
    copy.kind = otherKind;
    copy.id = otherId;
    copy.until = end.toString();
    return copy;
  }

  public Instant from() {
    return Instant.parse(time);
  }

  public Instant end() {
    return Instant.parse(until);
  }

  public boolean takesWholeHost() {
    return Boolean.TRUE.equals(wholeHost);
  }

  /** The same for all the records about one GPU, or one whole host. */
  public String subject() {
    return Gpu.key(host, gpu);
  }

  /** Evidence with no UUID never covers a GPU that has one. */
  public boolean covers(String otherHost, Gpu other) {
    if (other.uuid != null && !takesWholeHost()) {
      return subject().equals(Gpu.key(otherHost, other));
    }
    return host.equalsIgnoreCase(otherHost)
        && (takesWholeHost() || (gpu.address != null && gpu.address.equals(other.address)));
  }

  /** An application, an operator, or several applications between them. */
  public String author() {
    return !applicationId.isEmpty() ? applicationId : user != null ? user : "several applications";
  }

  /** What is withheld, on its host. */
  public String label() {
    return takesWholeHost() ? "every GPU" : Gpu.label(gpu);
  }

  public String summary() {
    return Text.line(
        (kind.equals(WOULD_QUARANTINE) ? "Would have quarantined " : "Quarantined ")
            + label()
            + (host.isEmpty() ? "" : " on " + host)
            + (onSuspicion ? " by comparison" : "")
            + " until "
            + until
            + ": "
            + reason,
        2048);
  }
}
