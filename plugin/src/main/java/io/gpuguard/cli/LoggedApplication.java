package io.gpuguard.cli;

import com.fasterxml.jackson.databind.JsonNode;
import java.time.Instant;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/** What Spark's own events say of one application, and of the GPU faults in it. */
final class LoggedApplication {
  /** The events that matter here, less their common prefix. */
  static final String EVENTS =
      "ApplicationStart|ApplicationEnd|EnvironmentUpdate|ExecutorAdded|ExecutorRemoved|TaskEnd|JobEnd";

  private static final int MAX_JOBS = 10_000_000;
  private static final String PLUGIN = "io.gpuguard.GpuGuardPlugin";

  /** An executor's exit with 20, or a task that failed. */
  static final class Loss {
    final Instant time;
    final String executorId;
    String host;
    boolean isExit;
    long taskMillis;

    /** The name of a task's fatal CUDA error. Null if the task was lost with its executor. */
    @Nullable String error;

    private Loss(long time, String executorId, String host) {
      this.time = Instant.ofEpochMilli(time);
      this.executorId = executorId.intern();
      this.host = host.intern();
    }
  }

  final String id;
  String name = "";
  String user = "";
  boolean ranPlugin;

  // By id, because one log may be read twice, say zipped and not.
  private final Map<Long, Loss> tasks = new HashMap<>();
  private final Map<String, Loss> exits = new HashMap<>();
  private final Map<String, String> hosts = new HashMap<>();

  /** When each job ended that failed with a fatal CUDA error or an exit with 20. */
  final Map<Long, Instant> jobsLost = new TreeMap<>();

  // A streaming application runs millions of jobs.
  private final BitSet jobsEnded = new BitSet();
  private final BitSet jobsSucceeded = new BitSet();

  LoggedApplication(String id) {
    this.id = id;
  }

  static boolean namesThePlugin(JsonNode environment) {
    JsonNode conf = environment.path("Spark Properties");
    return conf.path("spark.plugins").asText().contains(PLUGIN)
        || conf.path("spark.plugins.defaultList").asText().contains(PLUGIN);
  }

  void hear(String type, JsonNode event) {
    String executor = event.path("Executor ID").asText();
    if (type.equals("ApplicationStart")) {
      name = event.path("App Name").asText();
      user = event.path("User").asText().intern();
    } else if (type.equals("ApplicationEnd")) {
      hosts.clear();
    } else if (type.equals("ExecutorAdded")) {
      hosts.put(executor, event.at("/Executor Info/Host").asText());
    } else if (type.equals("ExecutorRemoved")
        && FatalText.isExit20(event.path("Removed Reason").asText())) {
      exited(executor, event.path("Timestamp").asLong(), hosts.getOrDefault(executor, ""));
    } else if (type.equals("TaskEnd")) {
      taskEnded(event.path("Task End Reason"), event.path("Task Info"));
    } else if (type.equals("JobEnd")) {
      String why = event.at("/Job Result/Exception/Message").asText();
      long job = event.path("Job ID").asLong();
      if (job >= 0 && job < MAX_JOBS) {
        jobsEnded.set((int) job);
        jobsSucceeded.set(
            (int) job, event.at("/Job Result/Result").asText().equals("JobSucceeded"));
      }
      if (FatalText.errorIn(why) != null || FatalText.isExit20(why)) {
        jobsLost.put(job, Instant.ofEpochMilli(event.path("Completion Time").asLong()));
      }
    }
  }

  /** Null unless the job's end has been read. */
  @Nullable Boolean succeeded(int job) {
    return (job >= 0 && jobsEnded.get(job)) ? jobsSucceeded.get(job) : null;
  }

  private void exited(String executor, long time, String host) {
    Loss exit = exits.computeIfAbsent(executor, e -> new Loss(time, e, host));
    exit.isExit = true;
    exit.host = exit.host.isEmpty() ? host : exit.host;
  }

  private void taskEnded(JsonNode reason, JsonNode task) {
    boolean lost = reason.path("Reason").asText().equals("ExecutorLostFailure");
    String thrown =
        reason.path("Class Name").asText()
            + ": "
            + reason.path("Description").asText()
            + "\n"
            + reason.path("Full Stack Trace").asText();
    String error = lost ? null : FatalText.errorIn(thrown);
    if (lost || error != null) {
      long end = task.path("Finish Time").asLong();
      Loss loss = new Loss(end, task.path("Executor ID").asText(), task.path("Host").asText());
      loss.taskMillis = Math.max(0, end - task.path("Launch Time").asLong());
      loss.error = error;
      tasks.put(task.path("Task ID").asLong(), loss);
      if (lost && FatalText.isExit20(reason.path("Loss Reason").asText())) {
        exited(loss.executorId, end, loss.host);
      }
    }
  }

  /** Spark may learn an executor's exit code only after it has failed its tasks. */
  List<Loss> losses() {
    List<Loss> all = new ArrayList<>(tasks.values());
    all.removeIf(task -> task.error == null && !exits.containsKey(task.executorId));
    all.addAll(exits.values());
    return all;
  }
}
