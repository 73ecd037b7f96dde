package io.gpuguard.store;

import static io.gpuguard.incident.Quarantine.QUARANTINE;
import static io.gpuguard.incident.Samples.record;
import static java.time.Duration.ofHours;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.incident.Quarantine;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Instant;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class RecordFilesTest {
  @TempDir Path directory;
  private final Configuration hadoop = new Configuration();

  @Test
  void otherUsersCanReadWhatIsWrittenUnderAStrictUmask() throws IOException {
    Files.setPosixFilePermissions(directory, PosixFilePermissions.fromString("rwxrwxrwx"));
    hadoop.set("fs.permissions.umask-mode", "077");
    try (RecordFiles files = new RecordFiles(directory.toString(), hadoop)) {
      FleetMemory.add(files, record(QUARANTINE, "private", 0, ofHours(1)));
    }
    try (Stream<Path> all = Files.walk(directory)) {
      assertThat(all)
          .hasSize(4)
          .allSatisfy(
              path ->
                  assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(path)))
                      .isIn("rwxrwxrwx", "rw-r--r--"));
    }
  }

  @Test
  void aFolderWhoseTimeNeverChangesHidesNothing() throws IOException {
    try (RecordFiles files = new RecordFiles(directory.toString(), hadoop)) {
      for (int gpu = 0; gpu < 2; gpu++) {
        Quarantine record = record(QUARANTINE, "unshared-" + gpu, gpu, ofHours(1));
        files.write(RecordFiles.QUARANTINES, record.id, record);
        Files.setLastModifiedTime(directory.resolve("quarantines"), FileTime.fromMillis(0));
        Instant later = Instant.now().plusSeconds(120 * gpu);
        assertThat(new FleetMemory(files, file -> {}).look(later).inForce(later)).hasSize(gpu + 1);
      }
    }
  }
}
