package io.gpuguard.report.read;

import io.gpuguard.detect.CudaCode;
import io.gpuguard.incident.Incident;
import io.gpuguard.spark.LossReasons;
import java.util.Arrays;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** Guesses from a failure's text whether its context was dead. Only for logs, after the fact. */
final class FatalText {
  /** The driver's name for each sticky code, and the runtime's, which drops the underscores. */
  private static final String NAMES =
      Arrays.stream(CudaCode.values())
          .filter(code -> code.kind == CudaCode.Kind.STICKY)
          .map(code -> code.name().replace("_", "_?"))
          .collect(Collectors.joining("|"));

  private static final Pattern STICKY =
      Pattern.compile(
          "(?i)cuda_?error_?(?:"
              + NAMES
              + "|LaunchFailure)\\b|an illegal (?:memory access|instruction) was encountered"
              + "|device-side assert triggered|unspecified launch failure|the launch timed out and was"
              + "|uncorrectable (?:ECC|NVLink) error|cuda\\V{0,40}misaligned address");

  /** As the type of an exception or a cause, and not as a name in a stack frame. */
  private static final Pattern TYPE =
      Pattern.compile("ai\\.rapids\\.cudf\\.CudaFatalException(?![.\\w])(.*)");

  private static final Pattern OUT_OF_MEMORY =
      Pattern.compile("(?i)out.?of.?memory|MemoryAllocation");

  private FatalText() {}

  static boolean isFatal(String text) {
    Matcher typed = TYPE.matcher(text);
    return (typed.find() && !OUT_OF_MEMORY.matcher(typed.group(1)).find())
        || STICKY.matcher(text).find();
  }

  static boolean isExit20(String lossReason) {
    return Integer.valueOf(Incident.EXIT_CODE).equals(LossReasons.exitCode(lossReason));
  }
}
