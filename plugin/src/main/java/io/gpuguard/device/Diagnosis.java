package io.gpuguard.device;

import io.gpuguard.record.Blame;
import io.gpuguard.record.Health;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/** What a GPU's health says against it. Old ECC counts and applications' Xids say nothing. */
final class Diagnosis {
  static final int CONTAINED_ECC_XID = 94;

  /** Each level implies those before it. */
  enum Level {
    CLEAR,
    /** Quarantines the GPU if a context on it has died, and is ignored otherwise. */
    EXPLAINS_A_FAULT,
    /** Quarantines the GPU. Running tasks finish. */
    UNFIT,
    /** Quarantines the GPU and halts its executor, because the GPU is gone or needs a reset. */
    UNUSABLE
  }

  private final List<String> findings = new ArrayList<>();
  private boolean hostNeedsReboot;
  private Level level = Level.CLEAR;
  private String advice = "Reset the GPU, and replace it if this happens again.";

  Diagnosis(Health health) {
    if (health.lost) {
      add(Level.UNUSABLE, "the GPU has fallen off the bus");
    }
    addRecoveryAction(Objects.toString(health.recoveryAction, "none"));
    if (health.uncorrectedEccSinceStart != null && health.uncorrectedEccSinceStart > 0) {
      // The driver may have confined them to one process, which need not be ours.
      boolean contained = health.xids.contains(CONTAINED_ECC_XID);
      add(
          contained ? Level.EXPLAINS_A_FAULT : Level.UNFIT,
          "uncorrected ECC errors rose by " + health.uncorrectedEccSinceStart);
    }
    for (int xid : health.xids) {
      add(levelOf(xid), "Xid " + xid);
    }
    if (blamesTheHost()) {
      advice = "Drain and reboot the host. Its GPUs may all be sound.";
    } else if (health.lost || health.xids.contains(79) || hostNeedsReboot) {
      advice = "Drain and reboot the host, and check the GPU's power and seating.";
    }
    if (Boolean.TRUE.equals(health.rowRemapFailed)) {
      add(Level.UNFIT, "a row remapping has failed");
      advice = "Run NVIDIA's field diagnostic and have the GPU replaced.";
    }
  }

  private void addRecoveryAction(String action) {
    switch (action) {
      case "none":
      case "drain_p2p":
      case "recover_imex_domain":
        break;
      case "gpu_reset":
      case "bus_reset":
        add(Level.UNUSABLE, "the driver asks for a GPU reset");
        break;
      case "node_reboot":
      case "system_reboot":
        // One GPU's fault sets this on all of a host's, and their contexts live on.
        hostNeedsReboot = true;
        findings.add("the driver asks for the host to be rebooted");
        break;
      case "drain_and_reset":
        add(Level.UNFIT, "the driver asks for the GPU to be drained and reset");
        break;
      default:
        add(
            Level.UNFIT,
            "the driver asks for a recovery that is newer than this plugin, " + action);
    }
  }

  /**
   * Model-labelled, from the action in NVIDIA's Xid catalogue, DCGM's health rules and nverror.h.
   */
  private static Level levelOf(int xid) {
    switch (xid) {
      case 64: // Bad memory could not be retired.
      case 79: // The GPU has fallen off the bus.
      case 95: // An uncontained ECC error.
      case 119: // The GSP firmware timed out.
      case 120: // The GSP firmware failed.
      case 140: // An ECC error that was not recovered.
        return Level.UNUSABLE;
      case 46: // The GPU stopped processing.
      case 48: // A double-bit ECC error.
      case 62: // The power management unit halted.
      case 110: // A security fault.
      case 136: // A link failed to train.
      case 143: // The GPU failed to initialise.
      case 151: // A key rotation failed.
      case 155: // An NVLink error that software defines.
      case 156: // A resource was retired.
      case 158: // A fatal time-out of the GPU.
      case 167: // A fatal PCIe time-out.
      case 169: // The SEC2 engine halted.
      case 173: // This and the next are newer than the catalogue.
      case 175:
        return Level.UNFIT;
      case 54: // Auxiliary power is not connected.
      case 74: // An NVLink error.
      case CONTAINED_ECC_XID:
      case 171: // An ECC error was in DRAM. Another Xid says whether it was contained.
      case 172: // The same, in SRAM.
        return Level.EXPLAINS_A_FAULT;
      default:
        boolean isOfNvlink5 = xid >= 144 && xid <= 150;
        return isOfNvlink5 ? Level.EXPLAINS_A_FAULT : Level.CLEAR;
    }
  }

  private void add(Level weight, String finding) {
    if (weight != Level.CLEAR) {
      findings.add(finding);
      level = level.compareTo(weight) >= 0 ? level : weight;
    }
  }

  boolean reaches(Level other) {
    return level.compareTo(other) >= 0 || (hostNeedsReboot && other != Level.UNUSABLE);
  }

  private boolean blamesTheHost() {
    return hostNeedsReboot && level.compareTo(Level.UNFIT) < 0;
  }

  Blame blame() {
    Blame.Target target = blamesTheHost() ? Blame.Target.HOST : Blame.Target.HARDWARE;
    return Blame.of(target, "NVML: " + String.join("; ", findings) + ".", advice);
  }
}
