package io.gpuguard.protocol;

import io.gpuguard.incident.Incident;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;

/** An executor's tasks that have stopped moving. Only the driver can say which have stalled. */
public final class StillTasks implements Question<StillTasks.Order> {
  private static final long serialVersionUID = 1;

  /** One that has not moved for half of the time-out, at least. */
  public static final class Task implements Serializable {
    private static final long serialVersionUID = 1;

    public Incident.Task numbers = new Incident.Task();
    public boolean timedOut;
    public boolean barrier;
    public boolean killed;

    /** It is waiting for another thread or process, and is in no deadlock. */
    public boolean waits;

    public boolean deadlocked;

    /** Another of these tasks waits for a lock that it has. */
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

  /** Their code runs, but they have read and written no row for the whole time-out. */
  public final List<Task> looping = new ArrayList<>();

  public boolean othersMove;

  /** The host and the GPU, and what NVML says of it. */
  public String where = "";

  public List<Incident.Work> work = new ArrayList<>();
}
