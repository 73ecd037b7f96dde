package io.gpuguard.device;

import java.util.Arrays;
import java.util.function.IntPredicate;
import org.jspecify.annotations.Nullable;

/**
 * The CUDA codes that the plugin has a view on. Numbers and names are NVIDIA's; what each points at
 * is model-labelled.
 */
public enum CudaCode {
  CONTAINED(226, Kind.STICKY, PointsAt.EITHER),
  ILLEGAL_ADDRESS(700, Kind.STICKY, PointsAt.APPLICATION),
  LAUNCH_TIMEOUT(702, Kind.STICKY, PointsAt.APPLICATION),
  ASSERT(710, Kind.STICKY, PointsAt.APPLICATION),
  HARDWARE_STACK_ERROR(714, Kind.STICKY, PointsAt.APPLICATION),
  ILLEGAL_INSTRUCTION(715, Kind.STICKY, PointsAt.APPLICATION),
  MISALIGNED_ADDRESS(716, Kind.STICKY, PointsAt.APPLICATION),
  INVALID_ADDRESS_SPACE(717, Kind.STICKY, PointsAt.APPLICATION),
  INVALID_PC(718, Kind.STICKY, PointsAt.APPLICATION),
  LAUNCH_FAILED(719, Kind.STICKY, PointsAt.APPLICATION),
  TENSOR_MEMORY_LEAK(721, Kind.STICKY, PointsAt.APPLICATION),
  MPS_CLIENT_TERMINATED(810, Kind.STICKY, PointsAt.NEIGHBOUR),
  EXTERNAL_DEVICE(911, Kind.STICKY, PointsAt.HOST),
  ECC_UNCORRECTABLE(214, Kind.STICKY, PointsAt.HARDWARE),
  NVLINK_UNCORRECTABLE(220, Kind.STICKY, PointsAt.HARDWARE),
  MPS_RPC_FAILURE(806, Kind.STICKY, PointsAt.NEIGHBOUR),
  UNKNOWN(999, Kind.STICKY, PointsAt.EITHER),
  NOT_INITIALIZED(3, Kind.STARTUP, PointsAt.HOST),
  STUB_LIBRARY(34, Kind.STARTUP, PointsAt.HOST),
  INSUFFICIENT_DRIVER(35, Kind.STARTUP, PointsAt.HOST, "cudaErrorInsufficientDriver"),
  CALL_REQUIRES_NEWER_DRIVER(36, Kind.STARTUP, PointsAt.HOST),
  DEVICE_UNAVAILABLE(46, Kind.STARTUP, PointsAt.NEIGHBOUR),
  NO_DEVICE(100, Kind.STARTUP, PointsAt.HOST),
  INVALID_DEVICE(101, Kind.STARTUP, PointsAt.APPLICATION),
  DEVICE_NOT_LICENSED(102, Kind.STARTUP, PointsAt.HOST),
  SOFTWARE_VALIDITY_NOT_ESTABLISHED(
      103, Kind.STARTUP, PointsAt.HOST, "cudaErrorSoftwareValidityNotEstablished"),
  OPERATING_SYSTEM(304, Kind.STARTUP, PointsAt.HOST),
  SYSTEM_NOT_READY(802, Kind.STARTUP, PointsAt.HOST),
  SYSTEM_DRIVER_MISMATCH(803, Kind.STARTUP, PointsAt.HOST),
  COMPAT_NOT_SUPPORTED_ON_DEVICE(804, Kind.STARTUP, PointsAt.HOST),
  MPS_CONNECTION_FAILED(805, Kind.STARTUP, PointsAt.NEIGHBOUR),
  MPS_SERVER_NOT_READY(807, Kind.STARTUP, PointsAt.NEIGHBOUR),
  MPS_MAX_CLIENTS_REACHED(808, Kind.STARTUP, PointsAt.NEIGHBOUR),
  MPS_MAX_CONNECTIONS_REACHED(809, Kind.STARTUP, PointsAt.NEIGHBOUR),
  OUT_OF_MEMORY(2, Kind.HARMLESS, PointsAt.APPLICATION),
  DEINITIALIZED(4, Kind.HARMLESS, PointsAt.APPLICATION),
  INVALID_CONTEXT(201, Kind.HARMLESS, PointsAt.APPLICATION),
  NO_BINARY_FOR_GPU(209, Kind.HARMLESS, PointsAt.APPLICATION),
  UNSUPPORTED_PTX_VERSION(222, Kind.HARMLESS, PointsAt.APPLICATION),
  NOT_READY(600, Kind.HARMLESS, PointsAt.APPLICATION),
  LAUNCH_OUT_OF_RESOURCES(701, Kind.HARMLESS, PointsAt.APPLICATION),
  CONTEXT_IS_DESTROYED(709, Kind.HARMLESS, PointsAt.APPLICATION),
  COOPERATIVE_LAUNCH_TOO_LARGE(720, Kind.HARMLESS, PointsAt.APPLICATION),
  STREAM_CAPTURE_UNSUPPORTED(900, Kind.HARMLESS, PointsAt.APPLICATION),
  STREAM_CAPTURE_INVALIDATED(901, Kind.HARMLESS, PointsAt.APPLICATION),
  STREAM_CAPTURE_IMPLICIT(906, Kind.HARMLESS, PointsAt.APPLICATION);

  /** What a code says about the context. */
  public enum Kind {
    /** Dead, if a synchronise returns such a code too. */
    STICKY,
    /** CUDA can't start. Halts when cuDF calls it fatal, and never from the probe. */
    STARTUP,
    /** Never a reason to halt. */
    HARMLESS
  }

  /** The likeliest cause. */
  public enum PointsAt {
    HARDWARE,
    HOST,
    APPLICATION,
    /** Another user of the same GPU. */
    NEIGHBOUR,
    EITHER
  }

  private static final CudaCode[] ALL = values();

  public final int number;
  public final Kind kind;
  public final PointsAt pointsAt;
  public final String cudaName;

  CudaCode(int number, Kind kind, PointsAt pointsAt) {
    this(number, kind, pointsAt, null);
  }

  CudaCode(int number, Kind kind, PointsAt pointsAt, @Nullable String runtimeOnlyName) {
    this.number = number;
    this.kind = kind;
    this.pointsAt = pointsAt;
    this.cudaName = runtimeOnlyName != null ? runtimeOnlyName : "CUDA_ERROR_" + name();
  }

  /** Allocates nothing, so that the watchdog works on a full heap. */
  public static @Nullable CudaCode of(int number) {
    for (CudaCode code : ALL) {
      if (code.number == number) {
        return code;
      }
    }
    return null;
  }

  /** Whether cuInit's answer speaks against the host or the GPU, and not against the job. */
  public static boolean barsAStart(int number) {
    CudaCode code = of(number);
    return code != null && code != NOT_INITIALIZED && code.pointsAt != PointsAt.APPLICATION;
  }

  /** Whether the code alone proves a context dead. CUDA also answers 999 for errors that pass. */
  public static boolean isCertainlySticky(int number) {
    return is(Kind.STICKY, number) && number != UNKNOWN.number;
  }

  public static int[] numbers(IntPredicate which) {
    return Arrays.stream(ALL).mapToInt(code -> code.number).filter(which).toArray();
  }

  public static boolean is(Kind kind, int number) {
    CudaCode code = of(number);
    return code != null && code.kind == kind;
  }
}
