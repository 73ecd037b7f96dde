package io.gpuguard.record;

import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The record of a quarantine or, by its kind, of a release or a quarantine that a trial would have
 * imposed. docs/reference.md describes each field.
 */
public final class Quarantine extends Stored {
  public static final String QUARANTINE = "quarantine";

  /** Written under action=log. No application obeys it. */
  public static final String WOULD_QUARANTINE = "would_quarantine";

  /** Only in the records of earlier releases: a fault whose work then succeeded on another GPU. */
  public static final String SUSPICION = "suspicion";

  public static final String RELEASE = "release";

  /** The end of a quarantine that lasts until an operator releases it. Format 1 requires a time. */
  public static final Instant NO_END = Instant.parse("9998-12-31T00:00:00Z");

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

  /** The owner of the record's file. The reader sets this, whatever the file says. */
  public @Nullable String writtenBy;

  /** The file lies where only an operator can write. The reader sets this too. */
  public @Nullable Boolean byOperator;

  public static boolean isKind(String kind) {
    return Arrays.asList(QUARANTINE, WOULD_QUARANTINE, SUSPICION, RELEASE).contains(kind);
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

  /**
   * Begins its term now. The id ends with that time. With no term, it lasts until it is released.
   */
  public void stamp(String idPrefix, @Nullable Duration term) {
    Instant now = Instant.ofEpochMilli(System.currentTimeMillis());
    id = idPrefix + "-" + now.toEpochMilli();
    time = now.toString();
    until = (term == null ? NO_END : now.plus(term)).toString();
  }

  public boolean lastsUntilReleased() {
    return !onSuspicion && !end().isBefore(NO_END);
  }

  /** The end, as it follows the word "until". */
  public String endInWords() {
    return lastsUntilReleased() ? "an operator releases it" : until;
  }

  public boolean wasAddedByAnOperator() {
    return Boolean.TRUE.equals(byOperator);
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

  /** The keys of the GPUs that it covers. A record with no UUID never covers a GPU that has one. */
  public List<String> keys() {
    return (takesWholeHost() ? new Gpu() : gpu).keys(host);
  }

  public boolean covers(String otherHost, Gpu other) {
    return keys().contains(Gpu.key(otherHost, takesWholeHost() ? null : other));
  }

  /** The user who wrote it where that is known, and the application if there was one. */
  public String author() {
    String name = writtenBy != null ? writtenBy : Objects.toString(user, "an unknown user");
    if (wasAddedByAnOperator()) {
      return "operator " + name;
    }
    return applicationId.isEmpty()
        ? name
        : applicationId + (writtenBy == null ? "" : " of " + name);
  }

  /** Names what is quarantined on the record's host. */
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
            + endInWords()
            + ": "
            + reason,
        2048);
  }
}
