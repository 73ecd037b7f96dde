package io.gpuguard.record;

import static io.gpuguard.record.Quarantine.QUARANTINE;
import static io.gpuguard.record.Samples.record;
import static java.time.Duration.ofHours;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class RecordFilesTest {
  @TempDir Path directory;
  private final Configuration hadoop = new Configuration();

  @Test
  void otherUsersCanReadWhatIsWrittenUnderAStrictUmask() throws IOException {
    Files.setPosixFilePermissions(directory, PosixFilePermissions.fromString("rwxrwxrwx"));
    hadoop.set("fs.permissions.umask-mode", "077");
    try (RecordFiles files = new RecordFiles(directory.toString(), hadoop)) {
      QuarantineStore.add(files, record(QUARANTINE, "private", 0, ofHours(1)));
    }
    try (Stream<Path> all = Files.walk(directory)) {
      assertThat(all)
          .hasSize(3)
          .allSatisfy(
              path ->
                  assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(path)))
                      .isIn("rwxrwxrwx", "rw-r--r--"));
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"rwxrwx---", "rwxrwxrwx"})
  void anIncidentIsItsUsersAloneInADirectoryThatInitHasNotPrepared(String mode) throws IOException {
    Files.setPosixFilePermissions(directory, PosixFilePermissions.fromString(mode));
    try (RecordFiles files = new RecordFiles(directory.toString(), hadoop)) {
      files.write(RecordFiles.Folder.INCIDENTS, "private", Samples.incident("1", 0));
    }
    assertThat(
            PosixFilePermissions.toString(
                Files.getPosixFilePermissions(directory.resolve("private.json"))))
        .isEqualTo("rw-------");
  }
}
