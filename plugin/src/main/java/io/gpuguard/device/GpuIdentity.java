package io.gpuguard.device;

import io.gpuguard.record.Gpu;
import io.gpuguard.shim.Cuda;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Works out which GPU this executor uses. Spark's assignment is the first guess, NVML adds to it,
 * and what CUDA reports overrules both.
 */
public final class GpuIdentity {
  final Assignment assignment;
  private volatile List<Gpu> assigned;
  private volatile @Nullable Gpu inUse;
  private volatile @Nullable String cudaUuid;

  public GpuIdentity(Assignment assignment) {
    this.assignment = assignment;
    assigned = assignment.addresses.stream().map(Assignment::identity).collect(Collectors.toList());
  }

  /** Null if there are several or none, until one of them has a context. */
  public @Nullable Gpu gpu() {
    List<Gpu> all = assigned;
    return inUse != null ? inUse : all.size() == 1 ? all.get(0) : null;
  }

  /** Empty unless it has several. */
  public List<Gpu> several() {
    List<Gpu> all = assigned;
    return all.size() > 1 ? all : Collections.emptyList();
  }

  /**
   * An application that was given no GPU and has used none must not suffer for a bad GPU on its
   * host.
   */
  public boolean usesGpu() {
    return isAssigned() || cudaUuid != null;
  }

  public boolean isAssigned() {
    return !assignment.isEmpty();
  }

  @Nullable String cudaUuid() {
    return cudaUuid;
  }

  /**
   * Of several contexts, ours is the one on an assigned GPU: libraries often touch device 0 in
   * passing. May block.
   *
   * @param ordinals a bit for each device
   */
  public void contextsOn(Cuda cuda, long ordinals) {
    for (int ordinal = 0; ordinal < Long.SIZE; ordinal++) {
      String bareUuid = (ordinals >> ordinal & 1) == 0 ? null : cuda.text(ordinal, Cuda.UUID);
      if (bareUuid != null && (Long.bitCount(ordinals) == 1 || isOurs(ordinal, bareUuid))) {
        contextOn(bareUuid, cuda.text(ordinal, Cuda.PCI_BUS_ID), cuda.text(ordinal, Cuda.NAME));
      }
    }
  }

  private boolean isOurs(int ordinal, String bareUuid) {
    return assigned.stream()
        .anyMatch(
            gpu ->
                gpu.uuid != null ? gpu.has(bareUuid) : String.valueOf(ordinal).equals(gpu.address));
  }

  /** Takes the GPU that CUDA has named, in this process or in a Python worker. */
  public synchronized void contextOn(
      String bareUuid, @Nullable String pciBusId, @Nullable String name) {
    // Keeps a "MIG-" that CUDA can't know of.
    Gpu known =
        Stream.concat(Stream.of(inUse), assigned.stream())
            .filter(gpu -> gpu != null && gpu.has(bareUuid))
            .findFirst()
            .orElse(null);
    inUse =
        known != null
            ? Gpu.of(known.uuid, pciBusId, name, known.address)
            : Gpu.of("GPU-" + bareUuid, pciBusId, name, assignment.only());
    cudaUuid = bareUuid;
  }

  /** Takes NVML's names for the GPUs that it watches. */
  synchronized void watched(List<Gpu> gpus) {
    String bareUuid = cudaUuid;
    for (Gpu gpu : gpus) {
      if (bareUuid != null) {
        inUse = gpu.has(bareUuid) ? gpu : inUse;
      } else if (gpu.uuid != null) {
        List<Gpu> named = new ArrayList<>(isAssigned() ? assigned : Arrays.asList(gpu));
        named.replaceAll(given -> Objects.equals(given.address, gpu.address) ? gpu : given);
        assigned = named;
      }
    }
  }
}
