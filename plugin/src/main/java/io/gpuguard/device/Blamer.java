package io.gpuguard.device;

import io.gpuguard.record.Blame;
import io.gpuguard.record.Blame.Target;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Health;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Summary;
import java.io.File;
import java.util.Locale;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Decides whether the card or the code is to blame. NVML's evidence comes first, and then what the
 * CUDA code points at.
 */
public final class Blamer {
  private static final String MISSING =
      "The GPU that Spark assigned is missing: NVML no longer lists it.";

  private Blamer() {}

  /**
   * Whether the GPU's health explains why a task could get no context. These signs mean nothing
   * otherwise.
   */
  public static boolean explainsAFailedStart(Health health) {
    return health.nvmlError != null || health.showsNoSuchGpu() || awaitsRepair(health);
  }

  private static boolean awaitsRepair(Health health) {
    return health.uncorrectedEcc != null
        && health.uncorrectedEcc > 0
        && (Boolean.TRUE.equals(health.rowRemapPending)
            || Boolean.TRUE.equals(health.pageRetirementPending));
  }

  /**
   * Returns a possible cause from NVML, to quote if the GPU is later quarantined by comparison. It
   * is not evidence by itself.
   */
  public static @Nullable String reason(Health health) {
    if (health.showsNoSuchGpu()) {
      return MISSING;
    } else if (health.nvmlError != null) {
      return "NVML can't reach it: it answers " + health.nvmlError + ".";
    } else if (awaitsRepair(health)) {
      return "It has an uncorrected ECC error and a pending repair.";
    }
    return health.memoryUsedBytes == null || health.memoryTotalBytes == null
        ? null
        : String.format(
            Locale.ROOT,
            "NVML shows %,d of its %,d MiB in use.",
            health.memoryUsedBytes >> 20,
            health.memoryTotalBytes >> 20);
  }

  /**
   * Whether NVML confirms the incident's blame. A job can cause an error code, but not NVML's
   * evidence.
   */
  public static boolean nvmlConvicts(Incident incident) {
    Health health = incident.health;
    return incident.blame.convictsGpu()
        && health != null
        && new Diagnosis(health).reaches(Diagnosis.Level.EXPLAINS_A_FAULT);
  }

  /** Whether an MPS server is there for this process to use. May block. */
  public static boolean isUnderMps(Map<String, String> environment) {
    return new File(
            environment.getOrDefault("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps"), "control")
        .exists();
  }

  public static Blame judge(Incident incident) {
    if (incident.badRow != null) {
      return Blame.of(
          Target.APPLICATION,
          "One row faults whenever it runs, and other rows succeed on the same GPU. map_batches has set it aside.",
          "Read the row in the result's column _bad_row, and fix the data or the function.");
    }
    boolean streak = incident.detectedBy == Detection.ERROR_STREAK;
    Health health = incident.health;
    if (health != null) {
      Diagnosis diagnosis = new Diagnosis(health);
      if (diagnosis.reaches(streak ? Diagnosis.Level.UNFIT : Diagnosis.Level.EXPLAINS_A_FAULT)) {
        return proven(diagnosis.blame());
      } else if (incident.detectedBy == Detection.NO_CONTEXT && awaitsRepair(health)) {
        return Blame.of(
            Target.HARDWARE,
            "A task failed with no context, on a GPU that has an uncorrected ECC error and a pending repair.",
            "Reset the GPU, which completes the repair.");
      }
    }
    Blame blame = withoutEvidence(incident, health);
    Incident.Worker worker = incident.pythonWorker;
    if (worker == null || worker.inMapBatches == null || blame.convictsGpu()) {
      return blame;
    } else if (worker.batchSizeThatWorked != null) {
      blame.advice =
          "That call faulted twice, and its rows succeeded in smaller calls. Pass batch_size="
              + worker.batchSizeThatWorked
              + " to map_batches.";
    } else if (incident.exception != null) {
      // The message says what the search has made of the fault.
      blame.advice =
          incident.exception.message
              + " "
              + (incident.wasForgiven()
                  ? "If this repeats, see whether the incidents follow the GPU."
                  : blame.advice);
    }
    return blame;
  }

  /** For an incident among tasks of which the driver has seen several succeed alone. */
  public static Blame ofTasksThatSucceedAlone(Blame blame) {
    return blame.convictsGpu() || blame.bystander
        ? blame
        : Blame.of(
            blame.target,
            blame.evidence,
            "So far these tasks fault only together, and succeed alone, so they may share a model that is not thread-safe."
                + " Give each task its own, or run one task to an executor: set spark.task.cpus to the value of spark.executor.cores.");
  }

  private static Blame withoutEvidence(Incident incident, @Nullable Health health) {
    if (health != null && health.showsNoSuchGpu()) {
      return Blame.of(
          Target.HOST,
          MISSING,
          "Run nvidia-smi on the host, and read its kernel log. The GPU may have fallen off the bus.");
    }
    String nvml =
        health == null
            ? " There is no word from NVML."
            : health.nvmlError != null
                ? " NVML can't reach the GPU either: it answers " + health.nvmlError + "."
                : " NVML shows nothing against the GPU.";
    if (incident.detectedBy == Detection.HANG) {
      return Blame.of(
          Target.UNKNOWN,
          "The CUDA driver stopped answering." + nvml,
          "Read the tasks' stacks in the incident, and the host's kernel log for Xids.");
    } else if (incident.detectedBy == Detection.STALL) {
      return Blame.of(
          Target.UNKNOWN,
          "Tasks stood still for spark.gpuGuard.stall.timeout." + nvml,
          "Read their stacks below. If they were in one long native call, raise the time-out.");
    } else if (incident.detectedBy == Detection.EXIT) {
      return Blame.of(
          Target.UNKNOWN,
          "A Python process that had started CUDA crashed, as some libraries do on a dead context."
              + nvml,
          "Read the executor's stderr, and the host's kernel log for Xids.");
    } else if (incident.cudaCode == null && incident.detectedBy == Detection.NO_CONTEXT) {
      return Blame.of(
          Target.UNKNOWN,
          "A task failed with no context." + nvml,
          "Run nvidia-smi where the executor runs. Its driver may have been upgraded, or its container may have lost the device.");
    } else if (incident.cudaCode == null && incident.detectedBy == Detection.FAILED_START) {
      return Blame.of(
          Target.UNKNOWN,
          "A later plugin failed to start, and not with a CUDA error." + nvml,
          "Check that plugin's settings, and read the executor's log.");
    }
    return byCode(incident, nvml);
  }

  private static Blame proven(Blame blame) {
    blame.proven = true;
    return blame;
  }

  private static CudaCode.PointsAt pointsAt(Incident incident) {
    CudaCode code = incident.cudaCode == null ? null : CudaCode.of(incident.cudaCode);
    // A code that left the context alive says little about the cause of a streak.
    if (code == null
        || (incident.detectedBy == Detection.ERROR_STREAK && code.kind != CudaCode.Kind.STARTUP)) {
      return CudaCode.PointsAt.EITHER;
    }
    return code.pointsAt;
  }

  /** CUDA errors are asynchronous, so only a partition that ran alone can be named. */
  private static String whatToDebug(Incident incident) {
    String kernel =
        Integer.valueOf(CudaCode.ASSERT.number).equals(incident.cudaCode)
            ? "Read the assertion's text, which names the kernel, in the stderr of executor "
                + incident.executorId
                + " on "
                + incident.host
                + "."
            : "To name the kernel, run the job once with these in spark.executorEnv, and read the executor's stderr:"
                + " CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1 CUDA_COREDUMP_SHOW_PROGRESS=1"
                + " CUDA_COREDUMP_GENERATION_FLAGS=skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory."
                + " The flags keep the job's data out of the dump. Dumps slow kernels down, so remove all three afterwards.";
    if (!incident.faultedAlone()) {
      return kernel + " Any task that used this executor may be the cause.";
    }
    Incident.Worker worker = incident.pythonWorker;
    return worker != null
            && worker.inMapBatches == null
            && incident.tasks.stream().allMatch(task -> task.barrier == null)
        ? kernel
            + " If a few rows of a DataFrame are the cause, gpu_guard.map_batches sets them aside."
        : kernel;
  }

  private static Blame byCode(Incident incident, String nvml) {
    String error = Summary.error(incident);
    switch (pointsAt(incident)) {
      case HARDWARE:
        return proven(
            Blame.of(
                Target.HARDWARE,
                error + " comes from the GPU's memory or links.",
                "Reset the GPU, and replace it if this happens again."));
      case HOST:
        return Blame.of(
            Target.HOST,
            error + " comes from the host's driver or devices." + nvml,
            "Fix the NVIDIA driver and device set-up on this host, starting with nvidia-smi.");
      case APPLICATION:
        if (Boolean.TRUE.equals(incident.mps)) {
          return Blame.of(
              Target.UNKNOWN,
              error + " is reported to every client of an MPS server, whichever caused it." + nvml,
              "Read the MPS server's log, and see which of the GPU's clients keeps being there.");
        }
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
