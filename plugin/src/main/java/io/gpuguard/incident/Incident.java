package io.gpuguard.incident;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/** One executor's dead GPU context. docs/incidents.md describes each field. */
public final class Incident extends Stored implements Cloneable {
  public static final int EXIT_CODE = 20;
  private static final long serialVersionUID = 1;

  public int version = FORMAT_VERSION;
  public String kind = "incident";
  public String id = "";
  public String time = "";
  public String applicationId = "";
  public String applicationName = "";
  public String executorId = "";
  public String host = "";
  public boolean halted;
  public Detection detectedBy = Detection.UNKNOWN;
  public @Nullable Gpu gpu;
  public @Nullable Integer cudaCode;
  public @Nullable String cudaName;
  public Blame blame = new Blame();
  public @Nullable Thrown exception;
  public int derivedErrors;
  public List<Task> tasks = new ArrayList<>();
  public int tasksOmitted;
  public boolean ranTasks;
  public @Nullable Boolean alone;
  public @Nullable Integer unstartedStage;
  public @Nullable Health health;
  public @Nullable Rmm rmm;
  public List<String> recentLogs = new ArrayList<>();
  public @Nullable String coreDump;
  public @Nullable String sameFaultAs;
  public Map<String, String> missing = new TreeMap<>();

  /** Whether one task was running, and no other had run beside it. */
  public boolean faultedAlone() {
    return Boolean.TRUE.equals(alone);
  }

  /** Whether the task that reported it had not begun, and so is not among the running ones. */
  public boolean failedBeforeStart() {
    return exception != null && tasks.stream().noneMatch(task -> task.reporter);
  }

  /** A copy, with what only the driver knows. */
  public Incident completed(@Nullable String sharedFault) {
    try {
      Incident copy = (Incident) clone();
      copy.sameFaultAs = sharedFault;
      return copy;
    } catch (CloneNotSupportedException e) {
      throw new AssertionError(e);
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
    public @Nullable Long ranMillis;
    public @Nullable String inputFile;
    public @Nullable String stack;
  }

  /** The RAPIDS memory manager's figures. */
  public static final class Rmm extends Stored {
    private static final long serialVersionUID = 1;

    public long allocatedBytes;
    public long peakBytes;
  }
}
