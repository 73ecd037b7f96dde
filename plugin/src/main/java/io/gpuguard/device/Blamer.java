package io.gpuguard.device;

import io.gpuguard.detect.CudaCode;
import io.gpuguard.incident.Blame;
import io.gpuguard.incident.Blame.Target;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Summary;

/** Tells the card from the code. NVML's evidence comes first, then what the CUDA code points at. */
public final class Blamer {
  private Blamer() {}

  public static Blame judge(Incident incident) {
    boolean streak = incident.detectedBy == Detection.ERROR_STREAK;
    if (incident.health != null) {
      Diagnosis diagnosis = new Diagnosis(incident.health);
      if (diagnosis.reaches(streak ? Diagnosis.Level.UNFIT : Diagnosis.Level.EXPLAINS_A_FAULT)) {
        return Blame.of(Target.HARDWARE, diagnosis.evidence(), diagnosis.advice());
      }
    }
    String nvml =
        incident.health == null
            ? " There is no word from NVML."
            : " NVML shows nothing against the GPU.";
    if (incident.detectedBy == Detection.HANG) {
      return Blame.of(
          Target.UNKNOWN,
          "The CUDA driver stopped answering." + nvml,
          "Read the tasks' stacks in the incident, and the host's kernel log for Xids.");
    }
    CudaCode code = incident.cudaCode == null ? null : CudaCode.of(incident.cudaCode);
    // A code that left the context alive says little about the cause of a streak.

    CudaCode.PointsAt pointsAt =
        code == null || (streak && code.kind != CudaCode.Kind.STARTUP)
            ? CudaCode.PointsAt.EITHER
            : code.pointsAt;
    return byCode(pointsAt, incident, nvml);
  }

  /** CUDA errors are asynchronous, so only a partition that ran alone can be named. */
  private static String whatToDebug(Incident incident) {
    if (incident.faultedAlone()) {
      Incident.Task task = incident.tasks.get(0);
      return "Run stage "
          + task.stage
          + ", partition "
          + task.partition
          + " under compute-sanitizer.";
    }
    return "Any task that used this executor may be the cause. If it happens again, look for an incident whose partition faulted alone, or run those jobs under compute-sanitizer.";
  }

  private static Blame byCode(CudaCode.PointsAt pointsAt, Incident incident, String nvml) {
    String error = Summary.error(incident);
    switch (pointsAt) {
      case HARDWARE:
        return Blame.of(
            Target.HARDWARE,
            error + " comes from the GPU's memory or links.",
            "Reset the GPU, and replace it if this happens again.");
      case HOST:
        return Blame.of(
            Target.HOST,
            error + " comes from the host's driver or devices." + nvml,
            "Fix the NVIDIA driver and device set-up on this host, starting with nvidia-smi.");
      case APPLICATION:
        return Blame.of(
            Target.APPLICATION,
            error + " usually comes from the job's GPU code." + nvml,
            whatToDebug(incident));
      case NEIGHBOUR:
        Blame blame =
            Blame.of(
                Target.UNKNOWN,
                error + " can come from another process on the same GPU." + nvml,
                "Check what else uses this GPU, and the MPS server's log if there is one.");
        blame.bystander = true;
        return blame;
      case EITHER:
        break;
    }
    return Blame.of(
        Target.UNKNOWN,
        error + " does not tell the GPU from the job." + nvml,
        "See whether incidents follow the partition or the GPU, and read the host's kernel log for Xids.");
  }
}
