package io.gpuguard.cli;

import io.gpuguard.cli.Arguments.Misuse;
import io.gpuguard.record.Blame;
import io.gpuguard.record.Quarantine;
import io.gpuguard.support.Times;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.time.format.DateTimeParseException;
import java.util.Locale;
import java.util.stream.Stream;
import org.apache.commons.lang3.EnumUtils;
import org.apache.commons.lang3.StringUtils;
import org.jspecify.annotations.Nullable;

/** What the user has narrowed the report to. */
final class Filter {
  /** Whether the user gave any of its options. */
  final boolean narrows;

  private final Instant since;
  private final Instant until;
  private final @Nullable String host;
  private final @Nullable String application;
  private final Blame.@Nullable Target blame;

  Filter(Arguments arguments, Instant now) throws Misuse {
    narrows =
        Stream.of("--since", "--until", "--host", "--app", "--blame").anyMatch(arguments::has);
    since = time(arguments, "--since", now, Instant.MIN);
    until = time(arguments, "--until", now, Instant.MAX);
    if (since.isAfter(until)) {
      throw new Misuse("--since is later than --until.");
    }
    host = StringUtils.trim(arguments.get("--host"));
    application = StringUtils.trim(arguments.get("--app"));
    String target = StringUtils.trim(arguments.get("--blame"));
    blame = EnumUtils.getEnumIgnoreCase(Blame.Target.class, target);
    if (target != null && blame == null) {
      throw new Misuse(
          "--blame is '" + target + "', but must be hardware, host, application or unknown.");
    }
  }

  /** UTC unless it says otherwise, as the tables are. A date takes in its whole day. */
  private static Instant time(Arguments arguments, String option, Instant now, Instant unset)
      throws Misuse {
    String typed = arguments.get(option);
    if (typed == null) {
      return unset;
    }
    String text = typed.trim().toUpperCase(Locale.ROOT);
    Duration ago = Times.withUnit(StringUtils.removeEnd(text, " AGO"));
    String iso =
        text.replaceFirst(" ?UTC$", "")
            .replaceFirst(" ", "T")
            .replaceFirst("(:\\d\\d(?:\\.\\d+)?) ?([+-]\\d\\d):?(\\d\\d)$", "$1$2:$3");
    try {
      if (ago != null) {
        return now.minus(ago);
      } else if (!iso.contains("T")) {
        Instant day = LocalDate.parse(iso).atStartOfDay().toInstant(ZoneOffset.UTC);
        return option.equals("--until") ? day.plus(Duration.ofDays(1)).minusNanos(1) : day;
      }
      return iso.matches(".*T.*[Z+-].*")
          ? OffsetDateTime.parse(iso).toInstant()
          : LocalDateTime.parse(iso).toInstant(ZoneOffset.UTC);
    } catch (DateTimeParseException e) {
      throw new Misuse(
          option
              + " is '"
              + typed
              + "', but must be a time such as 7d, 2026-12-01 or 2026-12-01T08:00Z.");
    }
  }

  boolean admits(Instant time) {
    return !time.isBefore(since) && !time.isAfter(until);
  }

  /** A short name stands for the same name in any domain. */
  boolean admitsHost(String name) {
    String shortName = name.matches("[\\d.]+") ? name : StringUtils.substringBefore(name, ".");
    return host == null || host.equalsIgnoreCase(name) || host.equalsIgnoreCase(shortName);
  }

  private boolean admitsApplication(String id, String name) {
    return application == null
        || application.equalsIgnoreCase(id)
        || application.equalsIgnoreCase(name);
  }

  boolean admits(IncidentRow incident) {
    return admits(incident.time)
        && admitsHost(incident.host)
        && admitsApplication(incident.applicationId, incident.applicationName)
        && (blame == null || blame == incident.blame);
  }

  /** If any of its term is in the period. The name is that of its application, where known. */
  boolean admits(Quarantine record, String applicationName) {
    return !record.end().isBefore(since)
        && !record.from().isAfter(until)
        && admitsHost(record.host)
        && admitsApplication(record.applicationId, applicationName)
        && (blame == null || blame == Blame.Target.HARDWARE || blame == Blame.Target.HOST);
  }

  /** Nothing says whom to blame for what is only inferred. */
  boolean admits(LoggedApplication logged) {
    return admitsApplication(logged.id, logged.name)
        && (blame == null || blame == Blame.Target.UNKNOWN);
  }
}
