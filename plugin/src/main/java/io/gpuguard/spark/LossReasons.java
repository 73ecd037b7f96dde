package io.gpuguard.spark;

import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.commons.lang3.StringUtils;
import org.jspecify.annotations.Nullable;

/** Reads why an executor was lost. Spark gives a listener that only as text, of its own writing. */
public final class LossReasons {
  /** The wordings of standalone, YARN and Kubernetes. The executor's own output may follow them. */
  private static final Pattern EXIT_CODE =
      Pattern.compile(
          "(?:Command exited with code|Exit status:|exited with exit code) (-?\\d{1,9})");

  /**
   * The reasons of intended removals. Parking is left out, because it decommissions an executor
   * without ending it.
   */
  private static final Pattern INTENDED =
      Pattern.compile("(?i)killed by driver|decommission(?!: spark-gpu-guard)|preempted");

  private LossReasons() {}

  public static @Nullable Integer exitCode(String reason) {
    Matcher code = EXIT_CODE.matcher(reason);
    return code.find() ? Integer.valueOf(code.group(1)) : null;
  }

  /** Whether Spark or the cluster manager meant to end the executor, whatever it then died of. */
  public static boolean wasIntended(String reason) {
    Matcher code = EXIT_CODE.matcher(reason);
    return INTENDED.matcher(code.find() ? reason.substring(0, code.start()) : reason).find();
  }

  /** The Spark UI's timeline puts an executor's loss reason into its page unescaped. */
  static String withoutMarkup(String reason) {
    return StringUtils.replaceChars(reason, "<>\"&", "[]'+");
  }
}
