package io.gpuguard.protocol;

import io.gpuguard.record.Incident;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;

/** An executor's tasks that have stopped moving. Only the driver can say which have stalled. */
public final class StillTasks implements Question<StillTasks.Order> {
  private static final long serialVersionUID = 1;

  /** A task that has not moved for at least half of the time-out. */
  public static final class Task implements Serializable {
    private static final long serialVersionUID = 1;

    public Incident.Task numbers = new Incident.Task();
    public boolean timedOut;

    /**
     * Some process of the task moves, as a launcher that polls does, but none that has started
     * CUDA.
     */
    public boolean gpuProcessesStandStill;

    public boolean killed;

    /** The task is waiting for another thread or process, and is not in a deadlock. */
    public boolean waits;

    public boolean deadlocked;

    /** Another of these tasks is waiting for a lock that this task holds. */
    public boolean holdsALock;

    /** Redacted. */
    public String stacks = "";
  }

  /** The tasks to end, if any, and the evidence for their incident. */
  public static final class Order implements Serializable {
    private static final long serialVersionUID = 1;

    public final List<Long> taskIds = new ArrayList<>();
    public String evidence = "";
  }

  public String executorId = "";
  public final List<Task> tasks = new ArrayList<>();

  /** Tasks whose code is running, but that have read and written no row for the whole time-out. */
  public final List<Task> looping = new ArrayList<>();

  public boolean othersMove;

  /** The host and the GPU, and what NVML says of it. */
  public String where = "";

  public List<Incident.Work> work = new ArrayList<>();
}
