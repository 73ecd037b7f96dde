package io.gpuguard.executor;

import io.gpuguard.record.Detection;
import io.gpuguard.support.Threads;
import java.io.File;
import java.io.IOException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.regex.Pattern;
import org.apache.spark.SparkConf;
import org.jspecify.annotations.Nullable;

/**
 * Detects that a GPU core dump is being written, which an exit would cut short. A dump is being
 * written while this process has it open, or while it keeps growing. spark-rapids reads its dump
 * from a named pipe, and keeps that open until the copy is done.
 */
final class CoreDump {
  private static final long QUIET_MILLIS = 2000;
  private static final long POLL_MILLIS = 50;
  private static final long LOOKOUT_MILLIS = 250;

  private static final int TYPE_BITS = 0xf000;
  private static final int PIPE = 0x1000;

  private final boolean enabled;
  private final boolean onlyOnFaults;
  private final String template;
  private final long limit;
  private final @Nullable String copiedTo;
  private final long startedAt = System.currentTimeMillis();
  private final CountDownLatch finished = new CountDownLatch(1);

  CoreDump(Map<String, String> environment, long limit, @Nullable String copiedTo) {
    enabled = "1".equals(environment.get("CUDA_ENABLE_COREDUMP_ON_EXCEPTION"));
    onlyOnFaults = !"1".equals(environment.get("CUDA_ENABLE_USER_TRIGGERED_COREDUMP"));
    template = environment.getOrDefault("CUDA_COREDUMP_FILE", "core_%t_%h_%p.nvcudmp");
    this.limit = limit;
    this.copiedTo = copiedTo;
  }

  /** Where spark-rapids puts the dump, if it is told to take one. */
  static @Nullable String rapidsCopy(SparkConf conf, String executorId) {
    String directory = conf.get("spark.rapids.gpu.coreDump.dir", "");
    return directory.isEmpty()
        ? null
        : directory + "/gpucore-" + conf.get("spark.app.id", "") + "-" + executorId + ".nvcudmp*";
  }

  /** Looks at the file on a thread of its own: a stuck file system must not hold the exit. */
  void watch(Verdict verdict) {
    if (enabled) {
      Threads.start("core-dump", () -> watchNow(verdict));
    }
  }

  /**
   * A dump is itself proof of a fault. CUDA may answer no call until it is done, and under the flag
   * skip_abort it may then go on as if nothing had happened.
   */
  void look(Verdict verdict) {
    try {
      Path dump = enabled && onlyOnFaults && verdict.isOpen() ? find() : null;
      if (dump != null
          && (isOpen(dump) || (isNamedForThisProcess() && Files.isRegularFile(dump)))) {
        verdict.reach(Detection.CORE_DUMP, 0, null);
      }
    } catch (IOException noDumpInSight) {
      // The probe still finds a fault that was not swallowed.
    }
  }

  /** Processes in different containers can have the same id, but not the same working directory. */
  private boolean isNamedForThisProcess() {
    return template.contains("%p") && !template.contains(File.separator);
  }

  private void watchNow(Verdict verdict) {
    try {
      // The probe looks too, before each result, but it may be blocked in CUDA.
      while (onlyOnFaults && verdict.isOpen()) {
        Threads.await(finished, Threads.now() + LOOKOUT_MILLIS);
        look(verdict);
      }
      if (verdict.await()) {
        for (Path dump = find(); dump != null && beingWritten(dump); ) {
          Threads.await(finished, Threads.now() + POLL_MILLIS);
        }
      }
    } catch (IOException noDumpInSight) {
      // Nothing to wait for.
    } finally {
      finished.countDown();
    }
  }

  void await(long verdictTime) {
    if (enabled) {
      Threads.await(finished, verdictTime + limit);
    }
  }

  @Nullable String location() throws IOException {
    Path dump = enabled ? find() : null;
    if (dump == null || Files.isRegularFile(dump)) {
      return dump == null ? null : dump.toString();
    }
    return !isOpen(dump) ? null : copiedTo != null ? copiedTo : dump.toString();
  }

  private @Nullable Path find() throws IOException {
    String pid = Files.readSymbolicLink(Paths.get("/proc/self")).toString();
    Path wanted = Paths.get(template.replace("%p", pid)).toAbsolutePath();
    Pattern name =
        Pattern.compile(
            Pattern.quote(wanted.toFile().getName()).replaceAll("%[ht]", "\\\\E.*\\\\Q"));
    File[] matches =
        wanted.toFile().getParentFile().listFiles((dir, file) -> name.matcher(file).matches());
    for (File match : matches == null ? new File[0] : matches) {
      // An older file is another process's. File times are coarser than the clock.
      if (match.isFile() ? match.lastModified() >= startedAt - QUIET_MILLIS : isPipe(match)) {
        return match.toPath().toRealPath();
      }
    }
    return null;
  }

  /** A device, such as /dev/null, is no dump. */
  private static boolean isPipe(File file) throws IOException {
    return file.exists()
        && ((Integer) Files.getAttribute(file.toPath(), "unix:mode") & TYPE_BITS) == PIPE;
  }

  private static boolean beingWritten(Path dump) throws IOException {
    File file = dump.toFile();
    return isOpen(dump)
        || (file.isFile() && System.currentTimeMillis() - file.lastModified() < QUIET_MILLIS);
  }

  private static boolean isOpen(Path dump) throws IOException {
    try (DirectoryStream<Path> descriptors = Files.newDirectoryStream(Paths.get("/proc/self/fd"))) {
      for (Path descriptor : descriptors) {
        try {
          if (Files.readSymbolicLink(descriptor).equals(dump)) {
            return true;
          }
        } catch (IOException closedMeanwhile) {
          // A file that can't be read is not the dump.
        }
      }
    }
    return false;
  }
}
