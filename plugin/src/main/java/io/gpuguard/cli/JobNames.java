package io.gpuguard.cli;

import io.gpuguard.record.Incident;
import io.gpuguard.record.JobFrames;
import java.util.List;
import java.util.regex.Pattern;
import org.apache.commons.lang3.ObjectUtils;
import org.jspecify.annotations.Nullable;

/** Names the job of an incident as its owner would know it, and the same in each of its runs. */
final class JobNames {
  /** What tells one run of a job from the next in a name: a date, a time or an id. */
  private static final Pattern RUN =
      Pattern.compile("\\p{XDigit}{8}(-\\p{XDigit}{4,12}){4}|\\d{4,}([-_:/T. ]\\d+)*");

  /** The names that Spark gives to applications that have none. */
  private static final Pattern UNNAMED =
      Pattern.compile("(?i)pyspark-?shell|spark shell|spark connect server|databricks shell|");

  private JobNames() {}

  static String of(Incident incident, Incident.Work work) {
    String application =
        incident.applicationName.isEmpty()
            ? incident.applicationId
            : inAnyRun(incident.applicationName);
    String part =
        ObjectUtils.getFirstNonNull(
            () -> Incident.Work.ifTelling(work.callSite),
            () -> work.streamingQueryId == null ? null : "streaming query " + work.streamingQueryId,
            () -> label(Incident.Work.ifTelling(work.description)),
            () -> label(work.tags),
            () -> label(work.group),
            () -> pythonFunction(incident),
            () -> inputDirectory(incident),
            () -> number(incident, work));
    return part == null ? application : application + " (" + part + ")";
  }

  static String inAnyRun(String name) {
    return RUN.matcher(name).replaceAll("*");
  }

  /** Null for one that is only an id. */
  private static @Nullable String label(@Nullable String text) {
    return text == null || inAnyRun(text).equals("*") ? null : inAnyRun(text);
  }

  /** The outermost of the job's own functions in the worker's stack. */
  private static @Nullable String pythonFunction(Incident incident) {
    List<String> own = JobFrames.own(incident);
    String function = own.isEmpty() ? null : JobFrames.pythonFunction(own.get(own.size() - 1));
    return function == null ? null : inAnyRun(function);
  }

  private static @Nullable String inputDirectory(Incident incident) {
    Incident.Task task = incident.tasks.isEmpty() ? new Incident.Task() : incident.tasks.get(0);
    String file =
        task.inputFiles == null || task.inputFiles.isEmpty()
            ? task.inputFile
            : task.inputFiles.get(0);
    // Less the file, and less folders such as day=3.
    return file == null
        ? null
        : "reading " + inAnyRun(file.replaceFirst("(/[^/=]+=[^/]*)*/[^/]*$", ""));
  }

  /** A script numbers its queries alike in each run. A shell or a server doesn't. */
  private static @Nullable String number(Incident incident, Incident.Work work) {
    String number =
        work.sqlExecutionId != null
            ? "SQL execution " + work.sqlExecutionId
            : work.callSite == null || work.jobIds.isEmpty() ? null : "job " + work.jobIds.get(0);
    return number != null && UNNAMED.matcher(incident.applicationName).matches()
        ? number + " of " + incident.applicationId
        : number;
  }
}
