package io.gpuguard.record;

import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import org.apache.commons.lang3.ObjectUtils;
import org.jspecify.annotations.Nullable;

/** One process's GPU fault. docs/reference.md describes each field. */
public final class Incident extends Stored {
  public static final int EXIT_CODE = 20;
  public static final int MAX_TASKS = 128;
  public static final int MAX_STAGES = 4;
  private static final long serialVersionUID = 1;

  public int version = FORMAT_VERSION;
  public String kind = "incident";
  public String id = "";
  public String time = "";
  public @Nullable String pluginVersion;
  public String applicationId = "";
  public String applicationName = "";
  public @Nullable String user;
  public String executorId = "";
  public String host = "";
  public boolean halted;
  public @Nullable Boolean trial;
  public @Nullable Worker pythonWorker;
  public @Nullable Program program;
  public @Nullable Exit exit;
  public @Nullable Long badRow;
  public @Nullable Boolean mps;
  public Detection detectedBy = Detection.UNKNOWN;
  public @Nullable Gpu gpu;
  public @Nullable Integer cudaCode;
  public @Nullable String cudaName;
  public @Nullable String cudaFunction;
  public Blame blame = new Blame();
  public @Nullable Thrown exception;
  public int derivedErrors;
  public List<Task> tasks = new ArrayList<>();
  public int tasksOmitted;

  /**
   * Null if no failing call can have returned. The executor leaves it empty for the driver to fill.
   */
  public @Nullable List<Integer> jobsThatMayHaveSentWrongRows;

  /** The jobs whose last-stage tasks were stopped and run again. Null if there are none. */
  public @Nullable List<Integer> jobsThatMayHaveSentRowsTwice;

  /** Only in the records of releases that let a result leave behind a blocked probe. */
  public @Nullable List<Task> unverified;

  public @Nullable Integer unverifiedOmitted;
  public @Nullable List<Work> work;
  public boolean ranTasks;
  public @Nullable Boolean alone;
  public @Nullable Integer unstartedStage;
  public @Nullable Health health;
  public @Nullable Rmm rmm;
  public List<String> recentLogs = new ArrayList<>();
  public @Nullable String coreDump;
  public @Nullable String sameFaultAs;
  public @Nullable Drain drain;
  public @Nullable Aftermath aftermath;
  public @Nullable String stall;
  public Map<String, String> missing = new TreeMap<>();

  /** Says when and where. The process is the executor's id, or more for one of its workers. */
  public void stamp(String executor, String process, String onHost) {
    long now = System.currentTimeMillis();
    time = Instant.ofEpochMilli(now).toString();
    pluginVersion = Version.NUMBER;
    executorId = executor;
    id = applicationId + "-" + process + "-" + now;
    host = Text.line(onHost, 256);
  }

  /** What was hit, whether or not the plugin acted on it. */
  public enum Kind {
    /** The executor's own context died, or its tasks are stuck. */
    HALT(true),
    /** The executor died without reporting anything. */
    CRASH(true),
    /** A later plugin failed to start, and the executor was left to exit by itself. */
    FAILED_START(true),
    /** A Python worker or its child, while the executor lives on. */
    WORKER(false),
    /** A task failed on a GPU where nothing starts. */
    NO_CONTEXT(false);

    public final boolean endsExecutor;

    Kind(boolean endsExecutor) {
      this.endsExecutor = endsExecutor;
    }
  }

  public Kind what() {
    if (detectedBy == Detection.NO_CONTEXT) {
      return Kind.NO_CONTEXT;
    } else if (pythonWorker != null) {
      return Kind.WORKER;
    } else if (exit != null) {
      return Kind.CRASH;
    }
    return detectedBy == Detection.FAILED_START && !halted ? Kind.FAILED_START : Kind.HALT;
  }

  /** Whether it was under action=log. Earlier records say so only by what was not done. */
  public boolean wasATrial() {
    return Boolean.TRUE.equals(trial)
        || (pythonWorker != null
            ? !pythonWorker.ended && !wasForgiven()
            : what() == Kind.HALT && !halted);
  }

  /** Whether only a child process was ended, and its task went on. */
  public boolean wasForgiven() {
    return pythonWorker != null && Boolean.TRUE.equals(pythonWorker.forgiven);
  }

  /** Whether one task was running, and no other had run beside it. */
  public boolean faultedAlone() {
    return Boolean.TRUE.equals(alone);
  }

  /** A copy, with what only the driver knows. */
  public Incident completed(
      @Nullable String sharedFault, UnaryOperator<Work> completing, List<Integer> runningJobs) {
    Incident copy = copy(this, Incident.class);
    copy.sameFaultAs = sharedFault;
    copy.work = work == null ? null : work.stream().map(completing).collect(Collectors.toList());
    copy.jobsThatMayHaveSentWrongRows = jobsThatMayHaveSentWrongRows == null ? null : runningJobs;
    return copy;
  }

  /** A copy, with how its drain ended. */
  public Incident drained(Drain result) {
    Incident copy = copy(this, Incident.class);
    copy.drain = result;
    Set<Integer> jobs =
        new TreeSet<>(
            ObjectUtils.defaultIfNull(jobsThatMayHaveSentRowsTwice, Collections.emptyList()));
    jobs.addAll(ObjectUtils.defaultIfNull(result.jobsOfStoppedTasks, Collections.emptyList()));
    copy.jobsThatMayHaveSentRowsTwice = jobs.isEmpty() ? null : new ArrayList<>(jobs);
    return copy;
  }

  /** A copy, with what followed it. */
  public Incident followedBy(Aftermath events) {
    Incident copy = copy(this, Incident.class);
    copy.aftermath = events;
    return copy;
  }

  /** A Python worker that faulted, or whose child did. Any other process is a {@link Program}. */
  public static final class Worker extends Stored {
    private static final long serialVersionUID = 1;

    public long pid;

    /** False under action=log. */
    public boolean ended;

    /** If the context was not the worker's own. */
    public @Nullable Long childPid;

    public @Nullable String childCommand;

    /**
     * The task went on, because it runs map_batches. Earlier releases also let other tasks go on.
     */
    public @Nullable Boolean forgiven;

    public @Nullable Boolean inMapBatches;

    /** The rows of the call that faulted then succeeded in calls of this many. */
    public @Nullable Integer batchSizeThatWorked;

    /**
     * Only in the records of earlier releases: the process was a program that a JVM task had
     * started.
     */
    public @Nullable Boolean startedByJvmTask;
  }

  /** The process that held the context, where any task may have been using it. */
  public static final class Program extends Stored {
    private static final long serialVersionUID = 1;
    public long pid;
    public String command = "";
  }

  /** How an executor or a Python process died that reported nothing. */
  public static final class Exit extends Stored {
    /** What a shell adds to a signal's number. */
    public static final int SIGNALLED = 128;

    private static final long serialVersionUID = 1;

    public int code;
    public @Nullable String signal;
    public @Nullable String crashFile;

    public static Exit of(int code) {
      Exit exit = new Exit();
      exit.code = code;
      exit.signal = signal(code - SIGNALLED);
      return exit;
    }

    /**
     * Names the signals of a crash. The memory killer and the cluster manager use other signals.
     */
    private static @Nullable String signal(int number) {
      switch (number) {
        case 4:
          return "SIGILL";
        case 6:
          return "SIGABRT";
        case 7:
          return "SIGBUS";
        case 8:
          return "SIGFPE";
        case 11:
          return "SIGSEGV";
        default:
          return null;
      }
    }
  }

  /** Whose work a stage was. */
  public static final class Work extends Stored {
    public static final int FIELD_BYTES = 128;
    private static final long serialVersionUID = 1;

    public int stage;
    public List<Integer> jobIds = new ArrayList<>();
    public @Nullable String group;
    public @Nullable String description;
    public @Nullable String tags;
    public @Nullable String callSite;
    public @Nullable String sqlExecutionId;
    public @Nullable String streamingQueryId;
    public @Nullable String connectUser;
    public @Nullable String connectSession;

    public static Work of(int stage) {
      Work work = new Work();
      work.stage = stage;
      return work;
    }

    /**
     * Null unless the text would mean something to the job's owner. PySpark's call sites name a
     * reflective call, and Spark Connect's quote the start of a request.
     */
    public static @Nullable String ifTelling(@Nullable String text) {
      return text == null
              || text.isEmpty()
              || text.matches(
                  "(?s)Spark Connect - .*|.* at (\\w+MethodAccessor\\w*\\.java|DirectMethodHandleAccessor\\.java|<unknown>|FutureTask\\.java|CompletableFuture\\.java):\\d+")
          ? null
          : text;
    }

    /** A copy, with what only the driver knows. */
    public Work completed(List<Integer> jobs, @Nullable String stageName) {
      Work copy = copy(this, Work.class);
      copy.jobIds = jobs;
      copy.callSite = callSite != null ? callSite : stageName;
      return copy;
    }
  }

  /** The root exception. */
  public static final class Thrown extends Stored {
    private static final long serialVersionUID = 1;

    public String type = "";
    public String message = "";
    public String stack = "";
  }

  /** A task that was running. */
  public static final class Task extends Stored {
    private static final long serialVersionUID = 1;

    public int stage;
    public int stageAttempt;
    public int partition;
    public int attempt;
    public long taskId;
    public boolean reporter;
    public @Nullable Boolean barrier;
    public @Nullable Long ranMillis;
    public @Nullable String inputFile;
    public @Nullable List<String> inputFiles;
    public @Nullable Long firstRow;
    public @Nullable Long lastRow;
    public @Nullable String stack;

    /**
     * A copy that names these files: as {@code inputFile} if there is one, and else as {@code
     * inputFiles}.
     */
    public Task reading(List<String> files) {
      Task copy = copy(this, Task.class);
      copy.inputFile = files.size() == 1 ? files.get(0) : null;
      copy.inputFiles = files.size() > 1 ? files : null;
      return copy;
    }
  }

  /** The RAPIDS memory manager's figures. */
  public static final class Rmm extends Stored {
    private static final long serialVersionUID = 1;

    public long allocatedBytes;
    public long peakBytes;
  }
}
