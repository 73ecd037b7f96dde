package io.gpuguard.driver;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.gpuguard.executor.RecentLogs;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.Samples;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Path;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.core.config.Configurator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class IncidentDirectoryTest {
  private static final AtomicBoolean FULL = new AtomicBoolean();
  private static final AtomicInteger REFUSED = new AtomicInteger();

  /** Fails as Hadoop's local file system does on a full disk, by writing to a full device. */
  public static final class Filling extends RawLocalFileSystem {
    @Override
    protected OutputStream createOutputStreamWithMode(
        org.apache.hadoop.fs.Path file, boolean append, FsPermission mode) throws IOException {
      if (!FULL.get()) {
        return super.createOutputStreamWithMode(file, append, mode);
      }
      REFUSED.incrementAndGet();
      return super.createOutputStreamWithMode(
          new org.apache.hadoop.fs.Path("/dev/full"), true, null);
    }
  }

  @Test
  void whatAFullDiskRefusedIsWrittenLaterAfterOneWarning(@TempDir Path folder) {
    Configuration hadoop = new Configuration();
    hadoop.set("fs.file.impl", Filling.class.getName());
    IncidentDirectory directory = new IncidentDirectory(folder.toString(), hadoop);
    Configurator.setLevel(BestEffort.class.getName(), Level.WARN);
    RecentLogs logs = RecentLogs.attached();
    FULL.set(true);
    directory.write(Samples.incident("1", 0));
    directory.write(Samples.incident("2", 0));
    await().until(() -> REFUSED.get() > 1);
    FULL.set(false);
    directory.write(Samples.incident("3", 0));
    await()
        .untilAsserted(
            () ->
                assertThat(folder.toFile().list())
                    .containsOnly("app-1.json", "app-2.json", "app-3.json"));
    directory.close(Threads.now());
    logs.detach();
    assertThat(logs.lines()).filteredOn(line -> line.contains("can't write")).hasSize(1);
  }

  /** Takes one file for each permit. */
  public static final class Slow extends RawLocalFileSystem {
    static final Semaphore PERMITS = new Semaphore(0);

    @Override
    protected OutputStream createOutputStreamWithMode(
        org.apache.hadoop.fs.Path file, boolean append, FsPermission mode) throws IOException {
      PERMITS.acquireUninterruptibly();
      return super.createOutputStreamWithMode(file, append, mode);
    }
  }

  @Test
  void aQuarantineGoesAheadOfTheIncidentsThatWaitForASlowDirectory(@TempDir Path folder) {
    Configuration hadoop = new Configuration();
    hadoop.set("fs.file.impl", Slow.class.getName());
    IncidentDirectory directory = new IncidentDirectory(folder.toString(), hadoop);
    Configurator.setLevel(Drops.class.getName(), Level.WARN);
    RecentLogs logs = RecentLogs.attached();
    IntStream.range(0, 1007).forEach(i -> directory.write(Samples.incident("" + i, 0)));
    await().until(Slow.PERMITS::hasQueuedThreads);

    directory.write(Samples.record(Quarantine.QUARANTINE, "app", 0, null));
    Slow.PERMITS.release(2);

    await()
        .untilAsserted(
            () ->
                assertThat(folder.resolve("quarantines"))
                    .isDirectoryContaining("regex:.*/app-[^/]*json"));
    directory.close(Threads.now());
    logs.detach();
    assertThat(logs.lines()).anyMatch(line -> line.contains("dropped 7 incident file(s)"));
  }
}
