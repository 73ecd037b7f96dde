package io.gpuguard.record;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;
import org.apache.commons.lang3.StringUtils;
import org.jspecify.annotations.Nullable;

/** Describes an incident for the log: the root error first, then whom to blame, then the rest. */
public final class Summary {
  public static final int MAX_BYTES = 8192;
  private static final int MAX_TASKS = 8;
  private static final int MAX_FRAMES = 12;

  private Summary() {}

  /** The error, with its CUDA name and number where it has them. */
  public static String error(Incident incident) {
    if (incident.cudaCode != null) {
      String name = incident.cudaName == null ? "CUDA error" : Text.line(incident.cudaName, 80);
      return name + " (" + incident.cudaCode + ")";
    }
    Incident.Exit exit = incident.exit;
    if (exit != null) {
      return "Exit code "
          + exit.code
          + (exit.signal == null ? "" : " (" + Text.line(exit.signal, 16) + ")");
    } else if (incident.detectedBy == Detection.FAILED_START) {
      return "Failed start";
    }
    return incident.detectedBy == Detection.HANG
        ? "GPU hang"
        : incident.detectedBy == Detection.STALL ? "Stall" : "GPU failure";
  }

  /** The error and the exception that came with it, on one line. */
  public static String root(Incident incident) {
    Incident.Thrown thrown = incident.exception;
    return thrown == null
        ? error(incident)
        : Text.line(error(incident) + ": " + thrown.type + ": " + thrown.message, 512);
  }

  public static String of(Incident incident) {
    StringBuilder out = new StringBuilder(root(incident));
    line(
        out,
        "spark-gpu-guard "
            + action(incident)
            + " executor "
            + incident.executorId
            + " on "
            + incident.host
            + ", "
            + Gpu.label(incident.gpu)
            + ". Found by "
            + incident.detectedBy.phrase
            + ". Incident "
            + incident.id
            + ".");
    if (incident.program != null) {
      line(
          out,
          "The context was that of process "
              + incident.program.pid
              + " ("
              + incident.program.command
              + "), which any task there may have been using.");
    }
    line(out, "Blame: " + incident.blame.target + ". " + incident.blame.evidence);
    line(out, "Next: " + incident.blame.advice);
    if (incident.work != null) {
      incident.work.forEach(work -> line(out, whose(work)));
    }
    if (incident.sameFaultAs != null) {
      line(
          out, "It shares its GPU with incident " + incident.sameFaultAs + ": the two count once.");
    }
    if (incident.exit != null && incident.exit.crashFile != null) {
      line(out, "The JVM's crash file: " + incident.exit.crashFile);
    }
    addWrongRows(incident, out);
    if (incident.drain != null) {
      line(out, incident.drain.summary());
    }
    if (incident.coreDump != null) {
      line(out, "GPU core dump: " + incident.coreDump);
    }
    if (incident.derivedErrors > 0) {
      line(out, "Errors derived from this one: " + incident.derivedErrors);
    }
    if (incident.alone != null && incident.badRow == null && !incident.blame.convictsGpu()) {
      line(
          out,
          incident.alone
              ? "The partition faulted alone."
              : "No partition faulted alone, so the culprit is unproven.");
    }
    incident.tasks.stream().limit(MAX_TASKS).forEach(task -> addTask(task, out));
    int unlisted = Math.max(0, incident.tasks.size() - MAX_TASKS) + incident.tasksOmitted;
    if (unlisted > 0) {
      line(out, "Also running: " + unlisted + " more");
    }
    return Text.block(out + stacks(incident), MAX_BYTES);
  }

  /** Each line begins with a line break. */
  public static String stacks(Incident incident) {
    StringBuilder out = new StringBuilder();
    JobFrames.of(incident).stream().limit(MAX_FRAMES).forEach(frame -> line(out, "  " + frame));
    return incident.stall == null ? out.toString() : out + "\n" + incident.stall;
  }

  private static void addTask(Incident.Task task, StringBuilder out) {
    line(out, task(task));
    out.append(files(task));
  }

  /** Each line begins with a line break. */
  public static String files(Incident.Task task) {
    StringBuilder out = new StringBuilder();
    List<String> files = task.inputFiles;
    if (files != null) {
      int unlisted = Math.max(0, files.size() - MAX_TASKS);
      line(
          out,
          "Its rows are from one of these files"
              + (unlisted == 0 ? ":" : ", or from an earlier one in the incident's inputFiles:"));
      files.stream().skip(unlisted).forEach(file -> line(out, "  " + file));
    }
    return out.toString();
  }

  private static void addWrongRows(Incident incident, StringBuilder out) {
    List<Integer> jobs = incident.jobsThatMayHaveSentWrongRows;
    if (jobs != null && !jobs.isEmpty()) {
      line(
          out,
          "A failing CUDA call may have returned. If their tasks ignore CUDA errors and send rows out themselves, these jobs may have sent wrong rows: "
              + StringUtils.join(jobs, ", "));
    }
    if (incident.jobsThatMayHaveSentRowsTwice != null) {
      line(out, sentTwice(incident.jobsThatMayHaveSentRowsTwice));
    }
    if (incident.unverified != null) {
      line(
          out,
          "Results may be WRONG. The probe was blocked while these tasks handed theirs on: "
              + unverified(incident.unverified, incident.unverifiedOmitted));
    }
  }

  static String sentTwice(List<Integer> jobs) {
    return "Tasks in the last stage of these jobs run again. Any rows that they had sent to an outside system are sent twice: "
        + StringUtils.join(jobs, ", ");
  }

  private static String action(Incident incident) {
    Incident.Worker worker = incident.pythonWorker;
    if (incident.what() == Incident.Kind.NO_CONTEXT) {
      return "found no way to use the GPU of";
    } else if (worker != null && (incident.wasForgiven() || worker.startedByJvmTask != null)) {
      return (incident.wasATrial() ? "would have ended" : "ended")
          + " child process "
          + worker.childPid
          + " ("
          + worker.childCommand
          + ")"
          + (incident.wasForgiven() ? ", and let its task go on," : "")
          + " under";
    } else if (worker != null) {
      return (worker.ended ? "ended" : "would have ended")
          + " Python worker "
          + worker.pid
          + (worker.childPid == null
              ? ""
              : ", for its child " + worker.childPid + " (" + worker.childCommand + "),")
          + " of";
    }
    return incident.what() != Incident.Kind.HALT
        ? "saw the end of"
        : incident.halted ? "halted" : "would have halted";
  }

  private static String unverified(List<Incident.Task> tasks, @Nullable Integer omitted) {
    int more = Math.max(0, tasks.size() - MAX_TASKS) + (omitted == null ? 0 : omitted);
    return tasks.stream()
            .limit(MAX_TASKS)
            .map(task -> "stage " + task.stage + ", partition " + task.partition)
            .collect(Collectors.joining("; "))
        + (more == 0 ? "" : "; and " + more + " more");
  }

  public static String whose(Incident.Work work) {
    Map<String, @Nullable Object> parts = new LinkedHashMap<>();
    parts.put("job", work.jobIds.isEmpty() ? null : StringUtils.join(work.jobIds, " and "));
    parts.put("user", work.connectUser);
    parts.put("group", work.group);
    parts.put("tags", work.tags);
    parts.put("SQL execution", work.sqlExecutionId);
    parts.put("streaming query", work.streamingQueryId);
    parts.put("from", Incident.Work.ifTelling(work.callSite));
    parts.put("described as", Incident.Work.ifTelling(work.description));
    parts.values().removeIf(Objects::isNull);
    StringBuilder out = new StringBuilder("Whose: stage " + work.stage);
    parts.forEach((name, value) -> out.append(", " + name + " " + value));
    return out.toString();
  }

  public static String task(Incident.Task task) {
    return String.format(
        Locale.ROOT,
        "%s: stage %d, partition %d, attempt %d%s",
        task.reporter ? "Reported by" : "Running",
        task.stage,
        task.partition,
        task.attempt,
        input(task));
  }

  /** The rows and the file, each after a comma, as far as they are known. */
  public static String input(Incident.Task task) {
    String rows =
        Objects.equals(task.firstRow, task.lastRow)
            ? ", row " + task.firstRow
            : ", rows " + task.firstRow + " to " + task.lastRow;
    return (task.firstRow == null ? "" : rows)
        + (task.inputFile == null ? "" : ", reading " + task.inputFile);
  }

  /** Adds one harmless, indented line, after a line break. */
  static void line(StringBuilder out, String text) {
    out.append("\n  ").append(Text.line(text, 768));
  }
}
