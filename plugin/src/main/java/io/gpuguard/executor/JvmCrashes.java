package io.gpuguard.executor;

import io.gpuguard.config.Redactor;
import io.gpuguard.support.BestEffort;
import java.io.File;
import java.lang.management.ManagementFactory;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Finds out whether this JVM aborts on an OutOfMemoryError, so that the driver doesn't take that
 * for a GPU crash.
 */
final class JvmCrashes {
  private static final String ERROR_FILE = "-XX:ErrorFile=";

  final @Nullable String file;
  final boolean onFullHeap;

  JvmCrashes(Redactor redactor) {
    List<String> options = ManagementFactory.getRuntimeMXBean().getInputArguments();
    onFullHeap = options.contains("-XX:+CrashOnOutOfMemoryError");
    String name =
        options.stream()
            .filter(option -> option.startsWith(ERROR_FILE))
            .reduce(ERROR_FILE + "hs_err_pid%p.log", (earlier, later) -> later)
            .substring(ERROR_FILE.length());
    file =
        new BestEffort("can't tell where the JVM's crash file would be")
            .get(
                () -> {
                  String pid = new File("/proc/self").getCanonicalFile().getName();
                  return redactor.line(new File(name.replace("%p", pid)).getAbsolutePath(), 512);
                });
  }
}
