package io.gpuguard.device;

import io.gpuguard.record.Health;
import io.gpuguard.shim.Nvml;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * NVML, open, and the GPUs that it is watching. An open NVML blocks a reset of the GPU, so a
 * session lasts no longer than it is needed. Any thread may read health; one thread does all the
 * rest.
 */
final class NvmlSession {
  private final Nvml nvml;
  private final NvmlDevices all;

  /** Closing frees the handles. */
  private final ReadWriteLock open = new ReentrantReadWriteLock();

  private boolean closed;
  volatile boolean lacksTheAssignedGpu;
  private volatile List<NvmlDevice> watched = Collections.emptyList();

  NvmlSession(Nvml nvml, int count) {
    this.nvml = nvml;
    all = new NvmlDevices(nvml, count);
  }

  List<NvmlDevice> watched() {
    return watched;
  }

  /** Watches the assigned GPUs, or the one that CUDA has named in place of a single one. */
  void aim(Assignment assignment, @Nullable String cudaUuid) {
    List<NvmlDevice> wanted = new ArrayList<>();
    String only = assignment.only();
    if (cudaUuid == null || only == null) {
      assignment.addresses.forEach(address -> add(wanted, all.at(address, assignment), address));
    }
    if (cudaUuid != null) {
      NvmlDevice known = find(device -> device.gpu.has(cudaUuid));
      add(wanted, known != null ? known.handle : all.withCudaUuid(cudaUuid), only);
    } else if (assignment.unrestricted && assignment.isEmpty()) {
      add(wanted, all.only(), null);
    }
    lacksTheAssignedGpu = cudaUuid == null && only != null && all.lacks(only);
    List<NvmlDevice> before = watched;
    watched = wanted;
    before.stream().filter(device -> !wanted.contains(device)).forEach(NvmlDevice::unsubscribe);
    wanted.forEach(NvmlDevice::subscribe);
  }

  /** A device that is already watched keeps its history. */
  private void add(List<NvmlDevice> wanted, long handle, @Nullable String address) {
    // Refusals are alike, whichever GPU they are about.
    Predicate<NvmlDevice> same = device -> handle > 0 && device.handle == handle;
    if (handle != NvmlDevices.NOT_FOUND && wanted.stream().noneMatch(same)) {
      NvmlDevice known = find(same);
      wanted.add(known != null ? known : new NvmlDevice(nvml, handle, address));
    }
  }

  @Nullable NvmlDevice find(Predicate<NvmlDevice> which) {
    return watched.stream().filter(which).findFirst().orElse(null);
  }

  @Nullable Health health(NvmlDevice device) {
    return whileOpen(() -> device.health(Threads.now()));
  }

  /** Of a GPU that CUDA has named, which need not be watched yet. */
  @Nullable Health health(String bareUuid) {
    NvmlDevice device = find(one -> one.gpu.has(bareUuid));
    return device != null
        ? health(device)
        : whileOpen(
            () -> {
              long handle = all.withCudaUuid(bareUuid);
              return handle == NvmlDevices.NOT_FOUND
                  ? null
                  : new NvmlDevice(nvml, handle, null).health(Threads.now());
            });
  }

  long @Nullable [] processes(NvmlDevice device) {
    return device.handle <= 0 ? null : whileOpen(() -> nvml.processes(device.handle));
  }

  private <T> @Nullable T whileOpen(Supplier<@Nullable T> reading) {
    open.readLock().lock();
    try {
      return closed ? null : reading.get();
    } finally {
      open.readLock().unlock();
    }
  }

  void close() {
    open.writeLock().lock();
    try {
      closed = true;
      watched.forEach(NvmlDevice::unsubscribe);
      nvml.stop();
    } finally {
      open.writeLock().unlock();
    }
  }
}
