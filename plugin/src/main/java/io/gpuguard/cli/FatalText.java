package io.gpuguard.cli;

import io.gpuguard.device.CudaCode;
import io.gpuguard.record.Incident;
import io.gpuguard.spark.Introspection;
import java.util.EnumMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Guesses from a failure's text whether its context was dead. Only for logs, after the fact. */
final class FatalText {
  private static final Map<CudaCode, Pattern> STICKY = new EnumMap<>(CudaCode.class);

  /** Spares most failures the search for each code. */
  private static final Pattern ANY_STICKY =
      Pattern.compile("(?i)cuda|illegal (memory|instr)|assert trig|launch|uncorrectable");

  /** As the type of an exception or a cause, and not as a name in a stack frame. */
  private static final Pattern TYPE =
      Pattern.compile("ai\\.rapids\\.cudf\\.CudaFatalException(?![.\\w])(.*)");

  private static final Pattern RUNTIMES_NAME = Pattern.compile("cudaError\\w{1,60}");
  private static final Pattern OUT_OF_MEMORY =
      Pattern.compile("(?i)out.?of.?memory|MemoryAllocation");

  static {
    Map<CudaCode, String> messages = new EnumMap<>(CudaCode.class);
    messages.put(CudaCode.ILLEGAL_ADDRESS, "|an illegal memory access was encountered");
    messages.put(CudaCode.ILLEGAL_INSTRUCTION, "|an illegal instruction was encountered");
    messages.put(CudaCode.ASSERT, "|device-side assert triggered");
    messages.put(CudaCode.LAUNCH_FAILED, "|unspecified launch failure|cudaErrorLaunchFailure\\b");
    messages.put(CudaCode.LAUNCH_TIMEOUT, "|the launch timed out and was");
    messages.put(CudaCode.ECC_UNCORRECTABLE, "|uncorrectable ECC error");
    messages.put(CudaCode.NVLINK_UNCORRECTABLE, "|uncorrectable NVLink error");
    messages.put(CudaCode.MISALIGNED_ADDRESS, "|cuda\\V{0,40}misaligned address");
    for (CudaCode code : CudaCode.values()) {
      if (code.kind == CudaCode.Kind.STICKY) {
        // The runtime's name for a code is the driver's, less the underscores.
        STICKY.put(
            code,
            Pattern.compile(
                "(?i)cuda_?error_?"
                    + code.name().replace("_", "_?")
                    + "\\b"
                    + messages.getOrDefault(code, "")));
      }
    }
  }

  private FatalText() {}

  /** The name of the fatal error, or null if there is none. */
  static @Nullable String errorIn(String text) {
    if (!ANY_STICKY.matcher(text).find()) {
      return null;
    }
    for (Map.Entry<CudaCode, Pattern> sticky : STICKY.entrySet()) {
      if (sticky.getValue().matcher(text).find()) {
        return sticky.getKey().cudaName;
      }
    }
    Matcher typed = TYPE.matcher(text);
    if (!typed.find() || OUT_OF_MEMORY.matcher(typed.group(1)).find()) {
      return null;
    }
    Matcher name = RUNTIMES_NAME.matcher(typed.group(1));
    return name.find() ? name.group().intern() : "CudaFatalException";
  }

  static boolean isExit20(String lossReason) {
    return Integer.valueOf(Incident.EXIT_CODE).equals(Introspection.exitCode(lossReason));
  }
}
