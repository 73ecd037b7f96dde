package io.gpuguard.record;

import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.commons.io.FilenameUtils;
import org.apache.commons.lang3.ObjectUtils;
import org.jspecify.annotations.Nullable;

/**
 * The error of a job that the plugin stops. Its first lines say whether the card or the code is to
 * blame, where in the code and the data, whether the output can be trusted, and what to do next.
 */
public final class JobError {
  private static final int WORDS_OF_A_COMMAND = 2;

  private JobError() {}

  /** The culprit is null if no partition is to blame. */
  public static String of(
      String headline,
      Collection<RootCauses.Brief> faults,
      Incident last,
      Incident.@Nullable Task culprit) {
    RootCauses roots = new RootCauses();
    faults.forEach(roots::add);
    StringBuilder out = new StringBuilder(headline);
    Summary.line(out, "Card or code: " + cardOrCode(faults, last));
    Summary.line(out, "Code: " + code(last, culprit));
    Summary.line(out, "Data: " + data(culprit, last));
    Summary.line(out, "Output: " + output(faults));
    Summary.line(out, "Next: " + last.blame.advice);
    if (!isInMapBatches(last)) {
      Summary.line(out, wayBackToStockSpark(last));
    }
    return out
        + (culprit == null ? "" : Summary.files(culprit))
        + roots
        + "\n  The last incident is "
        + last.id
        + ", of executor "
        + last.executorId
        + " on "
        + last.host
        + "."
        + Summary.stacks(last);
  }

  private static boolean isInMapBatches(Incident incident) {
    return incident.pythonWorker != null && incident.pythonWorker.inMapBatches != null;
  }

  private static String wayBackToStockSpark(Incident last) {
    String setting =
        last.pythonWorker != null || last.program != null ? "python.enabled=false" : "action=log";
    return "A job that handles CUDA errors itself can set spark.gpuGuard."
        + setting
        + ", and then runs as on stock Spark.";
  }

  private static String cardOrCode(Collection<RootCauses.Brief> faults, Incident last) {
    long gpus = faults.stream().map(fault -> fault.gpu).distinct().count();
    String counts =
        Summary.error(last)
            + " came "
            + Text.count(faults.size(), "time")
            + ", on "
            + Text.count(gpus, "GPU")
            + ".";
    if (last.blame.convictsGpu()) {
      return (last.blame.target == Blame.Target.HOST ? "the host. " : "the card. ")
          + counts
          + " "
          + last.blame.evidence;
    } else if (gpus > 1) {
      return "the code or its data, since it happens on more than one card. " + counts;
    }
    return (last.blame.target == Blame.Target.APPLICATION ? "probably the code. " : "unknown. ")
        + counts
        + " "
        + last.blame.evidence;
  }

  private static String code(Incident last, Incident.@Nullable Task culprit) {
    List<String> places = new ArrayList<>();
    JobFrames.own(last).stream().limit(1).forEach(places::add);
    String command =
        last.program != null
            ? last.program.command
            : last.pythonWorker == null || isInMapBatches(last)
                ? null
                : last.pythonWorker.childCommand;
    if (command != null) {
      places.add(
          "in the child process "
              + Stream.of(command.split(" ", -1))
                  .filter(word -> !word.startsWith("-"))
                  .limit(WORDS_OF_A_COMMAND)
                  .map(FilenameUtils::getName)
                  .collect(Collectors.joining(" ")));
    }
    ObjectUtils.defaultIfNull(last.work, Collections.<Incident.Work>emptyList()).stream()
        .filter(
            work ->
                (culprit == null || work.stage == culprit.stage)
                    && Incident.Work.ifTelling(work.callSite) != null)
        .limit(1)
        .forEach(work -> places.add("under " + work.callSite));
    return places.isEmpty()
        ? "no line of the job's own is known."
        : String.join("; ", places)
            + (last.cudaCode == null ? "" : " (the kernel was launched there or earlier)");
  }

  private static String data(Incident.@Nullable Task culprit, Incident last) {
    if (culprit == null) {
      return "no partition is proven to be the cause.";
    }
    String partition =
        "partition "
            + culprit.partition
            + " of stage "
            + culprit.stage
            + Summary.input(culprit)
            + (culprit.inputFiles == null ? "" : ", from a file that is listed below");
    if (isInMapBatches(last)) {
      return partition + ", though map_batches could blame none of its rows.";
    }
    return culprit.barrier != null
        ? partition
        : partition
            + ". Filtering the GPU step's input by spark_partition_id() selects that partition.";
  }

  private static String output(Collection<RootCauses.Brief> faults) {
    return "incomplete. No task that met the fault committed a file or returned a result. Rows that tasks sent out themselves, as over JDBC or in foreach, may be there twice"
        + (faults.stream().anyMatch(fault -> fault.aCallMayHaveReturned)
            ? ", and may be WRONG if the code ignores CUDA errors, because a failing call may have returned."
            : ", but none came from a dead context.");
  }
}
