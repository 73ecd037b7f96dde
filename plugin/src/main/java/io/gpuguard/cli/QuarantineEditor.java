package io.gpuguard.cli;

import io.gpuguard.record.Authority;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Ledger;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.QuarantineStore;
import io.gpuguard.record.RecordFiles;
import io.gpuguard.record.Stored;
import io.gpuguard.record.Text;
import java.io.IOException;
import java.io.PrintStream;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Collectors;
import org.apache.hadoop.security.UserGroupInformation;
import org.jspecify.annotations.Nullable;

/** Lists, adds and releases. A refusal is an IOException with a message for the user. */
final class QuarantineEditor {
  private static final int FILES_TO_LEARN_FROM = 2000;

  /** So that a release stays well under the size limit of a record. */
  private static final int IDS_IN_A_RELEASE = 2000;

  private final RecordFiles files;
  private final PrintStream out;
  private final Instant now = Instant.now();

  private final Ledger ledger;

  QuarantineEditor(RecordFiles files, PrintStream out, PrintStream err) throws IOException {
    this.files = files;
    this.out = out;
    QuarantineStore store =
        new QuarantineStore(
            files,
            QuarantineStore.MAX_TERM,
            file -> err.println(Text.line("Warning: skipped " + file, 1024)));
    ledger = store.readAll(now);
  }

  void list(boolean json) throws IOException {
    List<Quarantine> inForce = ledger.inForce(now);
    if (json) {
      Map<String, Object> document = new LinkedHashMap<>();
      document.put("version", 1);
      document.put("quarantines", inForce);
      Json.print(document, out);
    } else if (inForce.isEmpty()) {
      out.println("No GPU is quarantined.");
    } else {
      out.print(
          new Table<>("Quarantined", inForce)
              .column("Host", record -> record.host)
              .column("GPU", Quarantine::label)
              .column("Until (UTC)", Tables::until)
              .column("By", Quarantine::author)
              .column("Reason", record -> record.reason));
    }
  }

  void listForPrometheus() throws IOException {
    out.write(new PrometheusText(ledger.inForce(now), files, now).bytes());
  }

  void add(GpuArgument target, @Nullable String host, @Nullable Duration term, String reason)
      throws IOException {
    if (target.hasAnAddress()) {
      throw new IOException(
          "add takes a GPU's UUID or a whole host, since an index can name another GPU in each container.");
    }
    List<Quarantine> known = knownGpus();
    Quarantine same = known.stream().filter(target::names).findFirst().orElse(null);
    String nearest = target.nearest(known);
    String hint = hint(nearest);
    if (same == null && !target.isWellFormed()) {
      throw new IOException(target.text + " is no GPU's UUID and no host's name." + hint);
    } else if (same == null
        && host == null
        && nearest != null
        && !target.isHost
        && target.isATypoOf(nearest)) {
      throw new IOException(
          "No record names " + target.text + "." + hint + " If yours is right, give its --host.");
    }
    Quarantine record =
        Quarantine.of(
            Quarantine.QUARANTINE,
            hostOf(target, host, same),
            target.isHost ? null : same != null ? same.gpu : target.gpu(),
            reason);
    write(record, term);

    out.println(record.summary());
    out.println("Applications with this spark.gpuGuard.incidentDir obey it within a minute.");
    if (record.host.isEmpty()) {
      out.println("Its host is not on record, so check will not see it. Add it with --host too.");
    }
    if (same == null) {
      out.println(
          Text.line("No record named " + target.text + " before, so check it." + hint, 1024));
    }
  }

  /** Returns the host's name as executors know it, if any record has it. */
  private static String hostOf(
      GpuArgument target, @Nullable String given, @Nullable Quarantine known) {
    if (given != null && !target.isHost) {
      return given.trim();
    }
    return known != null ? known.host : target.isHost ? target.text : "";
  }

  void release(GpuArgument target, String reason, boolean dryRun) throws IOException {
    List<Quarantine> inForce = ledger.inForce(now);
    List<Quarantine> ended =
        inForce.stream().filter(target::isReleasedWith).collect(Collectors.toList());
    // A quarantine may have run out during the repair, which the report should still know of.
    Quarantine named = ended.isEmpty() ? firstNamed(target) : ended.get(0);
    Gpu gpu = target.isHost && !target.hasAnAddress() ? null : named.gpu;
    String subject =
        Text.line(gpu == null ? "host " + named.host : Gpu.label(gpu) + " on " + named.host, 512);
    if (!dryRun) {
      List<String> ids = ended.stream().map(record -> record.id).collect(Collectors.toList());
      // A release lasts as long as the quarantines that it ends.
      boolean hasNoEnd = ended.stream().anyMatch(Quarantine::lastsUntilReleased);
      int done = 0;
      do {
        Quarantine release = Quarantine.of(Quarantine.RELEASE, named.host, gpu, reason);
        release.ends = ids.subList(done, Math.min(ids.size(), done + IDS_IN_A_RELEASE));
        write(release, hasNoEnd ? null : QuarantineStore.MAX_TERM);
        done += IDS_IN_A_RELEASE;
      } while (done < ids.size());
    }
    out.println(
        dryRun
            ? "Would release " + subject + "."
            : "Released " + subject + ". Running applications hear of it within a minute.");
    if (ended.isEmpty()) {
      out.println("It had no quarantine of its own in force.");
    }
    // Many applications may have quarantined one GPU for the same reason.
    Set<String> lines = new LinkedHashSet<>();
    ended.forEach(record -> lines.add((dryRun ? "Would end: " : "Ended: ") + record.summary()));
    for (Quarantine other : inForce) {
      if (!target.isReleasedWith(other)
          && (target.names(other) || other.covers(named.host, named.gpu))) {
        lines.add(
            "Still quarantined: "
                + other.label()
                + " on "
                + other.host
                + ": "
                + other.reason
                + " To end that, release "
                + GpuArgument.nameFor(other));
      }
    }
    lines.forEach(line -> out.println(Text.line(line, 2048)));
  }

  private Quarantine firstNamed(GpuArgument target) throws IOException {
    List<Quarantine> known = knownGpus();
    for (Quarantine record : known) {
      if (target.names(record)) {
        return record;
      }
    }
    throw new IOException("No record names " + target.text + "." + hint(target.nearest(known)));
  }

  private static String hint(@Nullable String nearest) {
    return nearest == null ? "" : " The nearest on record is " + nearest + ".";
  }

  private void write(Quarantine record, @Nullable Duration term) throws IOException {
    record.byOperator = true;
    record.user = UserGroupInformation.getCurrentUser().getShortUserName();
    record.stamp("operator-" + UUID.randomUUID(), term);
    Authority.write(files, record);
  }

  /** Those that the latest records name, each as a record about it. */
  private List<Quarantine> knownGpus() throws IOException {
    List<Quarantine> known = new ArrayList<>(ledger.inForce(now));
    for (RecordFiles.Folder folder : RecordFiles.Folder.values()) {
      for (Stored record : files.readNewest(folder, FILES_TO_LEARN_FROM, Instant.MIN, file -> {})) {
        if (record instanceof Incident) {
          known.add(Quarantine.of("", ((Incident) record).host, ((Incident) record).gpu, ""));
        } else {
          known.add((Quarantine) record);
        }
      }
    }
    return known;
  }
}
