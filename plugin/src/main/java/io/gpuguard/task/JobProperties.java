package io.gpuguard.task;

import io.gpuguard.config.Redactor;
import io.gpuguard.record.Incident;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/** Says whose work the running tasks were, from the properties that Spark gives each. */
public final class JobProperties {

  private static final Pattern CONNECT_TAG =
      Pattern.compile("SparkConnect_OperationTag_User_(.*)_Session_(.*)_Operation_.*");

  private JobProperties() {}

  /** One for each stage, in the tasks' order. */
  public static List<Incident.Work> of(List<RunningTask> tasks, Redactor redactor) {
    Map<Integer, Incident.Work> byStage = new LinkedHashMap<>();
    for (RunningTask task : tasks) {
      if (byStage.size() < Incident.MAX_STAGES) {
        byStage.computeIfAbsent(task.context.stageId(), stage -> of(task.context, redactor));
      }
    }
    return new ArrayList<>(byStage.values());
  }

  private static Incident.Work of(TaskContext task, Redactor redactor) {
    Incident.Work work = Incident.Work.of(task.stageId());
    work.group = field(task.getLocalProperty("spark.jobGroup.id"), redactor);
    work.description = field(task.getLocalProperty("spark.job.description"), redactor);
    work.callSite = field(task.getLocalProperty("callSite.short"), redactor);
    work.sqlExecutionId = field(task.getLocalProperty("spark.sql.execution.id"), redactor);
    work.streamingQueryId = field(task.getLocalProperty("sql.streaming.queryId"), redactor);
    List<String> tags = new ArrayList<>();
    for (String tag :
        Objects.toString(task.getLocalProperty("spark.job.tags"), "").split(",", -1)) {
      Matcher connect = CONNECT_TAG.matcher(tag);
      if (connect.matches()) {
        // Spark 3.5 writes the two the other way round. The session is always a UUID.
        boolean swapped = !connect.group(2).matches("[\\p{XDigit}-]{36}");
        work.connectUser = field(connect.group(swapped ? 2 : 1), redactor);
        work.connectSession = field(connect.group(swapped ? 1 : 2), redactor);
      } else if (!tag.isEmpty()) {
        // Spark puts the session's name before each tag that a user adds through it.
        tags.add(tag.replaceFirst("^(SparkConnect_.*_Tag_|spark-session-.*-thread-.{36}-)", ""));
      }
    }
    tags.removeIf(tag -> tag.startsWith("spark-session-"));
    work.tags = field(String.join(",", tags), redactor);
    return work;
  }

  private static @Nullable String field(@Nullable String text, Redactor redactor) {
    return text == null || text.isEmpty() ? null : redactor.line(text, Incident.Work.FIELD_BYTES);
  }
}
