package io.gpuguard.device;

import io.gpuguard.record.Gpu;
import io.gpuguard.record.Health;
import io.gpuguard.shim.Nvml;
import io.gpuguard.support.Threads;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Watches this executor's GPUs through NVML. NVML can hang, so it is called only from threads that
 * nobody waits on without a deadline.
 */
public final class GpuMonitor {
  private static final int WAIT_MILLIS = 250;
  private static final long POLL_MILLIS = 5000;
  private static final String NO_ANSWER = "NVML has not answered";
  private static final String WATCHES = "NVML watches ";

  private final GpuIdentity identity;
  private final @Nullable Nvml nvml;
  private final Runnable onXid;
  private final Runnable onUnusable;
  private final CountDownLatch started = new CountDownLatch(1);
  private final CountDownLatch closed = new CountDownLatch(1);
  private volatile @Nullable NvmlSession session;
  private volatile int startError;
  private volatile @Nullable DeviceEvidence deviceEvidence;
  private volatile String nvmlState = NO_ANSWER;

  // The monitor's own thread alone uses these.
  private @Nullable String aimedAt;
  private long nextPoll;

  public GpuMonitor(
      GpuIdentity identity, @Nullable Nvml nvml, Runnable onXid, Runnable onUnusable) {
    this.identity = identity;
    this.nvml = nvml;
    this.onXid = onXid;
    this.onUnusable = onUnusable;
  }

  /** Returns after NVML's first look at the GPUs, or at the deadline. */
  public void start(long deadline) {
    if (nvml == null) {
      nvmlState = "NVML needs the shim";
      return;
    }
    Nvml library = nvml;
    Threads.start("nvml", () -> run(library));
    Threads.await(started, deadline);
  }

  /** Lets go of NVML. What it has shown so far stands. */
  public void close() {
    closed.countDown();
  }

  public @Nullable DeviceEvidence deviceEvidence() {
    return deviceEvidence;
  }

  /** Null if NVML is watching a GPU, or may yet. */
  public @Nullable String whyNotWatching() {
    String state = nvmlState;
    return state.startsWith(WATCHES) || state.equals(NO_ANSWER) ? null : state;
  }

  public String nvmlState() {
    return nvmlState;
  }

  /** The GPU, and what NVML says of it now. May block. */
  public String describe() {
    Health health = health();
    DeviceEvidence found = deviceEvidence;
    return Gpu.label(gpu())
        + ". "
        + (found != null
            ? found.evidence
            : health == null
                ? nvmlState + "."
                : Objects.toString(Blamer.reason(health), "NVML shows nothing against it."))
        + (slowedBy() == null ? "" : " It is slowed by " + slowedBy() + ".");
  }

  /** The GPU in use, or else the bad one among several. */
  public @Nullable Gpu gpu() {
    DeviceEvidence found = deviceEvidence;
    return identity.gpu() != null || found == null ? identity.gpu() : found.gpu;
  }

  /** How many uncorrected ECC errors {@link #gpu} already had when it was first watched. */
  public @Nullable Long eccAtStart() {
    NvmlDevice device = currentDevice();
    return device == null ? null : device.eccAtStart();
  }

  /** What has been holding {@link #gpu} back, by the last reading. */
  public @Nullable List<String> slowedBy() {
    NvmlDevice device = currentDevice();
    return device == null ? null : device.slowdown.causes();
  }

  /** Reads the health of {@link #gpu} now, or returns null if NVML can't. May block. */
  public @Nullable Health health() {
    NvmlSession open = session;
    String bareUuid = identity.cudaUuid();
    NvmlDevice device = currentDevice();
    if (open != null && open.lacksTheAssignedGpu && bareUuid == null) {
      Health none = new Health();
      none.missing = true;
      return none;
    } else if (open != null) {
      return bareUuid != null ? open.health(bareUuid) : device == null ? null : open.health(device);
    }
    Health mute = new Health();
    mute.nvmlError = startError;
    return startError == 0 ? null : mute;
  }

  /** The MiB that each of the largest users of {@link #gpu} holds, by process id. May block. */
  public Map<Integer, Long> memoryByProcess() {
    NvmlSession open = session;
    NvmlDevice device = currentDevice();
    long[] pairs = open == null || device == null ? null : open.processes(device);
    Map<Integer, Long> users = new LinkedHashMap<>();
    for (int i = 0; pairs != null && i < pairs.length; i += 2) {
      users.put((int) pairs[i], pairs[i + 1]);
    }
    return users;
  }

  @Nullable NvmlDevice currentDevice() {
    NvmlSession open = session;
    Gpu gpu = gpu();
    return open == null || gpu == null ? null : open.find(device -> device.gpu.isSameAs(gpu));
  }

  /** Reads every watched GPU now, and acts on what it finds. May block. */
  public void look() {
    NvmlSession open = session;
    if (open != null && identity.usesGpu()) {
      DeviceEvidence worst = null;
      for (NvmlDevice device : open.watched()) {
        Health health = open.health(device);
        if (health == null) {
          return;
        }
        DeviceEvidence found = judge(device, health);
        worst = worst == null || (found != null && worst.ofHost) ? found : worst;
      }
      deviceEvidence = worst;
    }
  }

  private @Nullable DeviceEvidence judge(NvmlDevice device, Health health) {
    Diagnosis diagnosis = new Diagnosis(health);
    boolean justBroke = device.becomes(!diagnosis.reaches(Diagnosis.Level.UNUSABLE));
    if (!diagnosis.reaches(Diagnosis.Level.UNFIT)) {
      return null;
    }
    DeviceEvidence found = new DeviceEvidence(device.gpu, health, diagnosis.blame());
    deviceEvidence = found;
    // A GPU that is unusable from the first is parked. Halting would only relaunch onto it.
    if (justBroke && device.equals(currentDevice())) {
      onUnusable.run();
    }
    return found;
  }

  private void run(Nvml library) {
    Runnable turn = () -> turn(library);
    Runnable pause = this::pause;
    try {
      while (closed.getCount() > 0) {
        if (!Threads.survive(turn)) {
          Threads.survive(pause);
        }
      }
    } finally {
      started.countDown();
      closeSession();
    }
  }

  private void turn(Nvml library) {
    // With no GPU of its own, an executor looks once, to learn the name of its host's only one.
    boolean needed = identity.usesGpu() || started.getCount() > 0;
    if (needed && session == null && Threads.now() >= nextPoll) {
      open(library);
    }
    NvmlSession open = session;
    if (needed && open != null) {
      watch(open);
      return;
    }
    closeSession();
    started.countDown();
    pause();
  }

  private void open(Nvml library) {
    int count = library.start();
    startError = count < 0 && count != Nvml.LIBRARY_NOT_FOUND ? -count : 0;
    if (count < 0) {
      nvmlState = startError == 0 ? "NVML is not installed" : "NVML failed with code " + startError;
      nextPoll = startError == 0 ? Long.MAX_VALUE : Threads.now() + POLL_MILLIS;
    } else {
      aimedAt = "";
      session = new NvmlSession(library, count);
    }
  }

  private void closeSession() {
    NvmlSession open = session;
    if (open != null) {
      open.close();
      session = null;
      nextPoll = 0;
    }
  }

  private void watch(NvmlSession open) {
    String bareUuid = identity.cudaUuid();
    if (!Objects.equals(aimedAt, bareUuid)) {
      aim(open, bareUuid);
    }
    if (Threads.now() >= nextPoll) {
      look();
      nextPoll = Threads.now() + POLL_MILLIS;
    }
    started.countDown();
    boolean waited = false;
    for (NvmlDevice device : open.watched()) {
      long xid = device.awaitXid(WAIT_MILLIS / open.watched().size());
      if (xid > 0) {
        // Before NVML is read: after a GSP time-out, it may never answer.
        judgeXids(device);
        onXid.run();
      }
      // The wait's "lost" may be about any GPU, so it only prompts a look at ours.
      nextPoll = xid > 0 || xid == Nvml.GPU_IS_LOST ? 0 : nextPoll;
      waited |= xid > 0 || xid == Nvml.TIMEOUT;
    }
    if (!waited) {
      pause();
    }
  }

  private void judgeXids(NvmlDevice device) {
    Health xids = device.xids(Threads.now());
    if (identity.usesGpu() && new Diagnosis(xids).reaches(Diagnosis.Level.UNUSABLE)) {
      judge(device, xids);
    }
  }

  private void aim(NvmlSession open, @Nullable String bareUuid) {
    open.aim(identity.assignment, bareUuid);
    List<Gpu> gpus = open.watched().stream().map(device -> device.gpu).collect(Collectors.toList());
    identity.watched(gpus);
    String names = gpus.stream().map(Gpu::label).collect(Collectors.joining(" and "));
    nvmlState =
        open.lacksTheAssignedGpu
            ? "NVML no longer lists the GPU that Spark assigned"
            : gpus.isEmpty()
                ? "NVML can't tell which GPU is this executor's"
                : WATCHES + names + (identity.usesGpu() ? "" : " once it has a context");
    aimedAt = bareUuid;
    nextPoll = 0;
  }

  private void pause() {
    Threads.await(closed, Threads.now() + WAIT_MILLIS);
  }
}
