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
public final class LoggedApplication {
  /** The events that matter here, less their common prefix. */
  static final String EVENTS =
      "ApplicationStart|ApplicationEnd|EnvironmentUpdate|ExecutorAdded|ExecutorRemoved|TaskEnd|JobEnd";

  private static final int MAX_JOBS = 10_000_000;
  private static final String PLUGIN = "io.gpuguard.GpuGuardPlugin";

  /** Something that a fault cost. */
  public static final class Loss {
    public enum Kind {
      FATAL_TASK,
      TASK_OF_LOST_EXECUTOR,
      EXIT,
      JOB
    }

    public final Kind kind;
    public final Instant time;
    public final long taskMillis;
    private final String executorId;
    public String host;

    /** The name of a fatal task failure's CUDA error. */
    public @Nullable String error;

    /** The job's id, for the loss of a job. */
    public final long number;

    private Loss(
        Kind kind, long time, String executorId, String host, long number, long taskMillis) {
      this.kind = kind;
      this.time = Instant.ofEpochMilli(time);
      this.executorId = executorId;
      this.host = host.intern();
      this.number = number;
      this.taskMillis = taskMillis;
    }
  }

  public final String id;
  public String name = "";
  public String user = "";
  public boolean ranPlugin;

  // By id, because one log may be read twice, say zipped and not.
  private final Map<Long, Loss> tasks = new HashMap<>();
  private final Map<String, Loss> exits = new HashMap<>();
  private final Map<Long, Loss> jobs = new TreeMap<>();
  private final Map<String, String> hosts = new HashMap<>();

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
      if (FatalText.isFatal(why) || FatalText.isExit20(why)) {
        jobs.put(
            job, new Loss(Loss.Kind.JOB, event.path("Completion Time").asLong(), "", "", job, 0));
      }
    }
  }

  /** Null unless the job's end has been read. */
  @Nullable Boolean succeeded(int job) {
    return (job >= 0 && jobsEnded.get(job)) ? jobsSucceeded.get(job) : null;
  }

  private void exited(String executor, long time, String host) {
    Loss exit = exits.computeIfAbsent(executor, e -> new Loss(Loss.Kind.EXIT, time, e, host, 0, 0));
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
      Loss loss =
          new Loss(
              lost ? Loss.Kind.TASK_OF_LOST_EXECUTOR : Loss.Kind.FATAL_TASK,
              end,
              task.path("Executor ID").asText().intern(),
              task.path("Host").asText(),
              0,
              Math.max(0, end - task.path("Launch Time").asLong()));
      loss.error = error;
      tasks.put(task.path("Task ID").asLong(), loss);
      if (lost && FatalText.isExit20(reason.path("Loss Reason").asText())) {
        exited(loss.executorId, end, loss.host);
      }
    }
  }

  /** Spark may learn an executor's exit code only after it has failed its tasks. */
  public List<Loss> losses() {
    List<Loss> all = new ArrayList<>(tasks.values());
    all.removeIf(
        t -> t.kind == Loss.Kind.TASK_OF_LOST_EXECUTOR && !exits.containsKey(t.executorId));
    all.addAll(exits.values());
    all.addAll(jobs.values());
    return all;
  }
}
