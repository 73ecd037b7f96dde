package io.gpuguard.device;

import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Health;
import io.gpuguard.shim.Cuda;
import io.gpuguard.shim.Nvml;
import io.gpuguard.shim.Shim;
import io.gpuguard.support.Threads;
import java.util.Objects;
import java.util.concurrent.CountDownLatch;
import org.jspecify.annotations.Nullable;

/**
 * Knows which GPU is this executor's, and watches it through NVML. NVML can hang, so it is called
 * only from a thread that nobody waits on without a deadline.
 */
public final class GpuMonitor {
  private static final int WAIT_MILLIS = 250;
  private static final long POLL_MILLIS = 5000;

  private final Assignment assignment;
  private final @Nullable Shim shim;
  private final CountDownLatch started = new CountDownLatch(1);
  private final CountDownLatch closed = new CountDownLatch(1);
  private volatile @Nullable Gpu assigned;
  private volatile @Nullable Gpu gpu;
  private volatile @Nullable String cudaUuid;
  private volatile @Nullable NvmlDevices devices;
  private volatile @Nullable NvmlDevice watched;
  private volatile @Nullable String sickness;
  private volatile String nvmlState = "NVML has not answered";

  public GpuMonitor(Assignment assignment, @Nullable Shim shim) {
    this.assignment = assignment;
    this.shim = shim;
    String address = assignment.address;
    if (address != null) {
      assigned = Gpu.of(Assignment.isWholeUuid(address) ? address : null, null, null, address);
      gpu = assigned;
    }
  }

  /** Returns after NVML's first look at the GPU, or at the deadline. */
  public void start(Runnable onXid, Runnable onUnusable, long deadline) {
    if (shim == null) {
      nvmlState = "NVML needs the shim";
      return;
    }
    Nvml nvml = shim.nvml;
    Threads.start("nvml", () -> run(nvml, onXid, onUnusable));
    Threads.await(started, deadline);
  }

  public void close() {
    closed.countDown();
  }

  public @Nullable Gpu gpu() {
    return gpu;
  }

  /** NVML's evidence that the GPU should get no more tasks. */
  public @Nullable String sickness() {
    return sickness;
  }

  public String nvmlState() {
    return nvmlState;
  }

  /**
   * Takes CUDA's word on which GPU is in use, over any guess. Of several, ours is the assigned one:
   * libraries often touch device 0 in passing. May block.
   *
   * @param ordinals a bit for each device
   */
  public void contextsOn(long ordinals) {
    for (int ordinal = 0; shim != null && ordinal < Long.SIZE; ordinal++) {
      String bareUuid = (ordinals >> ordinal & 1) == 0 ? null : shim.cuda.text(ordinal, Cuda.UUID);
      if (bareUuid != null && (Long.bitCount(ordinals) == 1 || isAssigned(ordinal, bareUuid))) {
        contextOn(
            bareUuid, shim.cuda.text(ordinal, Cuda.PCI_BUS_ID), shim.cuda.text(ordinal, Cuda.NAME));
      }
    }
  }

  /** Takes CUDA's word, given in this process or in a Python worker. */
  public void contextOn(String bareUuid, @Nullable String pciBusId, @Nullable String name) {
    Gpu known = gpu;
    // Keeps a "MIG-" that CUDA can't know of.
    String uuid = known != null && has(known, bareUuid) ? known.uuid : "GPU-" + bareUuid;
    gpu = Gpu.of(uuid, pciBusId, name, assignment.address);
    cudaUuid = bareUuid;
  }

  private boolean isAssigned(int ordinal, String bareUuid) {
    Gpu given = assigned;
    return given != null
        && (given.uuid != null
            ? has(given, bareUuid)
            : String.valueOf(ordinal).equals(given.address));
  }

  /** Reads the GPU's health now, or returns null if NVML can't. May block. */
  public @Nullable Health health() {
    NvmlDevice device = watched;
    NvmlDevices all = devices;
    if (shim == null || all == null) {
      return null;
    }
    long handle = locate(all);
    if (device != null && handle == device.handle) {
      return device.health(Threads.now());
    }
    return handle == NvmlDevices.NOT_FOUND
        ? null
        : new NvmlDevice(shim.nvml, handle, null).health(Threads.now());
  }

  private long locate(NvmlDevices all) {
    String uuid = cudaUuid;
    NvmlDevice device = watched;
    if (device != null && (uuid == null || has(device.gpu, uuid))) {
      return device.handle;
    }
    return uuid != null ? all.withCudaUuid(uuid) : all.assigned(assignment);
  }

  private static boolean has(Gpu gpu, String bareUuid) {
    return gpu.uuid != null && gpu.uuid.endsWith(bareUuid);
  }

  private void run(Nvml nvml, Runnable onXid, Runnable onUnusable) {
    try {
      int count = nvml.start();
      if (count < 0) {
        nvmlState =
            count == Nvml.LIBRARY_NOT_FOUND
                ? "NVML is not installed"
                : "NVML failed with code " + -count;
        return;
      }
      NvmlDevices all = new NvmlDevices(nvml, count);
      devices = all;
      while (closed.getCount() > 0) {
        String tried = cudaUuid;
        long handle = locate(all);
        if (handle != NvmlDevices.NOT_FOUND) {
          Threads.despiteFullHeap(() -> watch(nvml, all, attach(nvml, handle), onXid, onUnusable));
          continue;
        }
        nvmlState = "NVML can't tell which GPU is this executor's";
        started.countDown();
        while (Objects.equals(tried, cudaUuid) && closed.getCount() > 0) {
          pause();
        }
      }
    } finally {
      started.countDown();
    }
  }

  private NvmlDevice attach(Nvml nvml, long handle) {
    NvmlDevice device = new NvmlDevice(nvml, handle, assignment.address);
    watched = device;
    sickness = null;
    if (device.gpu.uuid != null) {
      gpu = device.gpu;
      assigned = cudaUuid == null ? device.gpu : assigned;
    }
    nvmlState = "NVML watches " + Gpu.label(gpu);
    return device;
  }

  /** Returns when the monitor is closed or CUDA names another GPU. */
  private void watch(
      Nvml nvml, NvmlDevices all, NvmlDevice device, Runnable onXid, Runnable onUnusable) {
    long events = device.handle > 0 ? nvml.subscribe(device.handle) : -1;
    // A GPU that is unusable from the first is parked. Halting would only relaunch onto it.
    boolean wasUsable = false;
    for (long nextPoll = 0; closed.getCount() > 0 && locate(all) == device.handle; ) {
      // A job that was given no GPU and has used none must not suffer for one that is sick.
      boolean ours = assignment.address != null || cudaUuid != null;
      if (ours && Threads.now() >= nextPoll) {
        Diagnosis diagnosis = new Diagnosis(device.health(Threads.now()));
        boolean usable = !diagnosis.reaches(Diagnosis.Level.UNUSABLE);
        if (wasUsable && !usable) {
          onUnusable.run();
        }
        wasUsable = usable;
        sickness = diagnosis.reaches(Diagnosis.Level.UNFIT) ? diagnosis.evidence() : null;
        nextPoll = Threads.now() + POLL_MILLIS;
      }
      started.countDown();
      long xid = events > 0 ? nvml.awaitXid(events, WAIT_MILLIS) : events;
      if (xid > 0) {
        device.sawXid((int) xid, Threads.now());
        onXid.run();
      } else if (xid != Nvml.TIMEOUT) {
        pause();
      }
      // The wait's "lost" may be about any GPU, so it only prompts a look at ours.
      if (xid > 0 || xid == Nvml.GPU_IS_LOST) {
        nextPoll = 0;
      }
    }
    if (events > 0) {
      nvml.unsubscribe(events);
    }
  }

  private void pause() {
    Threads.await(closed, Threads.now() + WAIT_MILLIS);
  }
}
