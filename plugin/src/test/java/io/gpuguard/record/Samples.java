package io.gpuguard.record;

import java.time.Duration;

/** Incidents for tests. */
public final class Samples {
  private Samples() {}

  /**
   * Tasks are pairs of stage and partition, and the first reports. A GPU below 0 is unidentified.
   */
  public static Incident incident(String executorId, int gpu, int... tasks) {
    Incident incident = new Incident();
    incident.id = "app-" + executorId;
    incident.time = "2026-12-01T10:00:00Z";
    incident.applicationId = "app";
    incident.executorId = executorId;
    incident.host = "host-" + gpu;
    incident.gpu = gpu(gpu);
    incident.halted = true;
    incident.ranTasks = true;
    incident.detectedBy = Detection.PROBE;
    incident.cudaCode = 700;
    incident.cudaName = "CUDA_ERROR_ILLEGAL_ADDRESS";
    incident.blame.target = Blame.Target.APPLICATION;
    for (int i = 0; i < tasks.length; i += 2) {
      Incident.Task task = new Incident.Task();
      task.stage = tasks[i];
      task.partition = tasks[i + 1];
      task.reporter = i == 0;
      incident.tasks.add(task);
    }
    incident.alone = tasks.length == 0 ? null : tasks.length == 2;
    return incident;
  }

  /** Another application's, about the GPU of this number. It begins now. */
  public static Quarantine record(String kind, String application, int gpu, Duration term) {
    Quarantine record = Quarantine.of(kind, "host-" + gpu, gpu(gpu), "Xid 48.");
    record.applicationId = application;
    record.stamp(application + "-" + kind + gpu, term);
    return record;
  }

  public static Gpu gpu(int number) {
    return number < 0 ? null : Gpu.of("GPU-" + number, null, "simulated GPU", "0");
  }

  public static Incident throwing(Incident incident, String message) {
    incident.exception = new Incident.Thrown();
    incident.exception.type = "Boom";
    incident.exception.message = message;
    incident.exception.stack = "Boom: " + message + "\n\tat Job.run(Job.java:1)";
    return incident;
  }
}
