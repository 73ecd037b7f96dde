package io.gpuguard.device;

import io.gpuguard.record.Gpu;
import io.gpuguard.record.Health;
import io.gpuguard.shim.Nvml;
import io.gpuguard.support.Threads;
import java.util.Map;
import java.util.concurrent.ConcurrentSkipListMap;
import org.jspecify.annotations.Nullable;

/** One GPU as NVML shows it, from the moment that this object is made. */
final class NvmlDevice {
  private static final long XID_MEMORY_MILLIS = 60_000;
  private static final int MAX_XIDS = 32;
  private static final String[] RECOVERY_ACTIONS = {
    "none",
    "gpu_reset",
    "node_reboot",
    "drain_p2p",
    "drain_and_reset",
    "recover_imex_domain",
    "bus_reset",
    "system_reboot"
  };

  final long handle;
  final Gpu gpu;
  private final Nvml nvml;
  private final @Nullable String driverVersion;
  private volatile long eccAtStart;
  private long events;
  private boolean wasUsable;
  final Slowdown slowdown = new Slowdown();
  private final Map<Integer, Long> xidTimes = new ConcurrentSkipListMap<>();

  /** The handle is negative if NVML refused to give one. */
  NvmlDevice(Nvml nvml, long handle, @Nullable String address) {
    this.nvml = nvml;
    this.handle = handle;
    // A GPU that NVML can't name may still have been assigned by its UUID.
    String uuid =
        handle > 0 || address == null ? text(Nvml.UUID) : Assignment.identity(address).uuid;
    gpu = Gpu.of(uuid, text(Nvml.PCI_BUS_ID), text(Nvml.NAME), address);
    driverVersion = nvml.text(0, Nvml.DRIVER_VERSION);
    eccAtStart = handle > 0 ? nvml.figure(handle, Nvml.UNCORRECTED_ECC) : handle;
  }

  @Nullable Long eccAtStart() {
    return eccAtStart < 0 ? null : eccAtStart;
  }

  /** Returns whether it was usable, and no longer is. */
  synchronized boolean becomes(boolean usable) {
    boolean broke = wasUsable && !usable;
    wasUsable = usable;
    return broke;
  }

  void subscribe() {
    events = events > 0 || handle <= 0 ? events : nvml.subscribe(handle);
  }

  void unsubscribe() {
    if (events > 0) {
      nvml.unsubscribe(events);
    }
    events = 0;
  }

  /** Returns an Xid, which it remembers, or else a refusal or 0. */
  long awaitXid(int millis) {
    long xid = events > 0 ? nvml.awaitXid(events, handle, millis) : 0;
    if (xid > 0) {
      sawXid((int) xid, Threads.now());
    }
    return xid;
  }

  /** What is known of its health without asking. */
  Health xids(long now) {
    Health health = new Health();
    health.driverVersion = driverVersion;
    xidTimes.forEach(
        (xid, time) -> {
          if (now - time < XID_MEMORY_MILLIS && health.xids.size() < MAX_XIDS) {
            health.xids.add(xid);
          }
        });
    return health;
  }

  void sawXid(int xid, long now) {
    xidTimes.put(xid, now);
  }

  Health health(long now) {
    Health health = xids(now);
    long recovery = figure(Nvml.RECOVERY_ACTION, health);
    if (recovery >= 0) {
      health.recoveryAction =
          recovery < RECOVERY_ACTIONS.length
              ? RECOVERY_ACTIONS[(int) recovery]
              : "action_" + recovery;
    }
    long ecc = figure(Nvml.UNCORRECTED_ECC, health);
    Long contained = xidTimes.get(Diagnosis.CONTAINED_ECC_XID);
    if (contained != null && now - contained >= XID_MEMORY_MILLIS) {
      // This process has outlived that error, so it was another's, and is an old count from now on.
      eccAtStart = ecc;
      xidTimes.remove(Diagnosis.CONTAINED_ECC_XID, contained);
    }
    if (ecc >= 0) {
      health.uncorrectedEcc = ecc;
      health.uncorrectedEccSinceStart = eccAtStart >= 0 ? Math.max(0, ecc - eccAtStart) : null;
    }
    health.rowRemapPending = flag(Nvml.ROW_REMAP_PENDING, health);
    health.rowRemapFailed = flag(Nvml.ROW_REMAP_FAILED, health);
    health.pageRetirementPending = flag(Nvml.PAGE_RETIREMENT_PENDING, health);
    health.memoryUsedBytes = amount(Nvml.MEMORY_USED, health);
    health.memoryTotalBytes = amount(Nvml.MEMORY_TOTAL, health);
    health.slowedBy = slowdown.note(figure(Nvml.CLOCK_EVENTS, health), now);
    return health;
  }

  /** An error from NVML can itself be evidence against the GPU. */
  private long figure(int which, Health health) {
    long value = handle > 0 ? nvml.figure(handle, which) : handle;
    health.lost |= value == Nvml.GPU_IS_LOST;
    // One field that fails says nothing, but a GPU that can't give its ECC count is no longer
    // responding.
    if (value == Nvml.UNKNOWN_ERROR && which == Nvml.UNCORRECTED_ECC) {
      health.nvmlError = (int) -value;
    } else if (value == Nvml.RESET_REQUIRED) {
      health.recoveryAction = "gpu_reset";
    }
    return value;
  }

  private @Nullable Long amount(int which, Health health) {
    long value = figure(which, health);
    return value < 0 ? null : value;
  }

  private @Nullable Boolean flag(int which, Health health) {
    long value = figure(which, health);
    return value < 0 ? null : value != 0;
  }

  private @Nullable String text(int which) {
    return handle > 0 ? nvml.text(handle, which) : null;
  }
}
