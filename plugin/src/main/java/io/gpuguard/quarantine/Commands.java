package io.gpuguard.quarantine;

import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Json;
import io.gpuguard.incident.Ledger;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.incident.Stored;
import io.gpuguard.incident.Text;
import io.gpuguard.report.render.Table;
import io.gpuguard.store.FleetMemory;
import io.gpuguard.store.RecordFiles;
import java.io.IOException;
import java.io.PrintStream;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Collectors;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.security.UserGroupInformation;
import org.jspecify.annotations.Nullable;

/** Lists, adds and releases. A refusal is an IOException with a message for the user. */
final class Commands {
  private static final int FILES_TO_LEARN_FROM = 2000;

  private final RecordFiles files;
  private final PrintStream out;
  private final Instant now = Instant.now();
  private final Ledger ledger;

  Commands(RecordFiles files, PrintStream out, PrintStream err) throws IOException {
    this.files = files;
    this.out = out;
    ledger =
        new FleetMemory(files, file -> err.println(Text.line("Warning: skipped " + file, 1024)))
            .look(now);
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
      Table table = new Table("Quarantined", "Host", "GPU", "Until (UTC)", "By", "Reason");
      inForce.forEach(q -> table.row(q.host, q.label(), Text.time(q.end()), q.author(), q.reason));
      out.print(table);
    }
  }

  void add(Target target, @Nullable String host, Duration term, String reason) throws IOException {
    List<Quarantine> known = knownGpus();
    Quarantine same = known.stream().filter(target::names).findFirst().orElse(null);
    String nearest = target.nearest(known);
    String hint = nearest == null ? "" : " The nearest on record is " + nearest + ".";
    if (same == null && !target.isWellFormed()) {
      throw new IOException(target.text + " is no GPU's UUID and no host's name." + hint);
    } else if (same == null
        && host == null
        && nearest != null
        && !target.isHost
        && target.isASlipFor(nearest)) {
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
    files.write(RecordFiles.QUARANTINES, record.id, record);
    out.println(record.summary());
    out.println(
        "Only applications with spark.gpuGuard.quarantine.shared=true and this incidentDir obey it.");
    if (record.host.isEmpty()) {
      out.println("Its host is not on record, so check will not see it. Add it with --host too.");
    }
    if (same == null) {
      out.println(
          Text.line("No record named " + target.text + " before, so check it." + hint, 1024));
    }
  }

  /** As executors call it, if any record says. */
  private static String hostOf(Target target, @Nullable String given, @Nullable Quarantine known) {
    if (given != null && !target.isHost) {
      return given.trim();
    }
    return known != null ? known.host : target.isHost ? target.text : "";
  }

  /** It ends the suspicions too: a repaired GPU starts afresh. */
  void release(Target target, String reason) throws IOException {
    List<Quarantine> inForce = ledger.inForce(now);
    List<Quarantine> ended = inForce.stream().filter(target::names).collect(Collectors.toList());
    // A quarantine may have run out during the repair, which the report should still know of.
    List<Quarantine> known = ended.isEmpty() ? knownGpus() : ended;
    Quarantine first = known.stream().filter(target::names).findFirst().orElse(null);
    if (first == null) {
      String nearest = target.nearest(known);
      throw new IOException(
          "No record names "
              + target.text
              + "."
              + (nearest == null ? "" : " The nearest on record is " + nearest + "."));
    } else if (ended.isEmpty()) {
      out.println(Text.line(target.text + " had no quarantine of its own in force.", 1024));
    }
    ledger.of(Quarantine.SUSPICION).stream().filter(target::names).forEach(ended::add);
    Quarantine release =
        Quarantine.of(Quarantine.RELEASE, first.host, target.isHost ? null : first.gpu, reason);
    release.ends = ended.stream().map(record -> record.id).collect(Collectors.toList());
    // It outlasts whatever it ends, by any clock.
    write(release, FleetMemory.MAX_TERM);
    out.println(
        Text.line(
            "Released "
                + release.label()
                + " on "
                + release.host
                + ". Running applications hear of it within a minute.",
            1024));
    for (Quarantine other : inForce) {
      if (!target.names(other) && other.covers(first.host, first.gpu)) {
        out.println(Text.line("Its whole host is still quarantined: release " + other.host, 1024));
      }
    }
  }

  private void write(Quarantine record, Duration term) throws IOException {
    record.user = UserGroupInformation.getCurrentUser().getShortUserName();
    record.stamp("operator-" + UUID.randomUUID(), term);
    FleetMemory.add(files, record);
  }

  /** Those that the latest records name, each as a record about it. */
  private List<Quarantine> knownGpus() throws IOException {
    List<Quarantine> known = new ArrayList<>(ledger.inForce(now));
    for (String folder : Arrays.asList(RecordFiles.INCIDENTS, RecordFiles.QUARANTINES)) {
      FileStatus[] all = files.list(folder);
      Arrays.sort(all, Comparator.comparingLong(FileStatus::getModificationTime).reversed());
      for (FileStatus file : Arrays.copyOf(all, Math.min(all.length, FILES_TO_LEARN_FROM))) {
        Stored record = readIfAllowed(file);
        if (record instanceof Incident) {
          known.add(Quarantine.of("", ((Incident) record).host, ((Incident) record).gpu, ""));
        } else if (record != null) {
          known.add((Quarantine) record);
        }
      }
    }
    return known;
  }

  private @Nullable Stored readIfAllowed(FileStatus file) {
    try {
      return files.read(file);
    } catch (IOException anotherUsers) {
      return null;
    }
  }
}
