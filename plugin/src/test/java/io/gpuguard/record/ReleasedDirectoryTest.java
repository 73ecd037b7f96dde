package io.gpuguard.record;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.fail;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import org.apache.commons.io.FileUtils;
import org.apache.hadoop.conf.Configuration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The directories that the releases eb3ac28, cd5fc27 and 8521557 wrote. They are never edited. */
class ReleasedDirectoryTest {
  private static final File RELEASED = new File("src/test/resources/v1-eb3ac28/directory");
  private static final Instant WRITTEN = Instant.parse("2026-12-27T12:16:00Z");
  @TempDir Path copy;

  @Test
  void itsQuarantinesAndItsReleaseAreHonouredForTheirTerms() throws IOException {
    copy(RELEASED, WRITTEN);
    assertThat(inForce(WRITTEN))
        .extracting(q -> q.host)
        .containsExactlyInAnyOrder("node-7", "node-8");
    assertThat(inForce(WRITTEN.plus(Duration.ofHours(2))))
        .extracting(q -> q.host)
        .containsExactly("node-8");
    assertThat(inForce(WRITTEN.plus(Duration.ofDays(8)))).isEmpty();
  }

  @Test
  void theLatestReleasesQuarantineKeepsItsEndAndItsSuspicionIsPassedOver() throws IOException {
    Instant written = Instant.parse("2026-12-29T20:24:00Z");
    copy(new File("src/test/resources/v1-cd5fc27/shared-directory"), written);

    assertThat(inForce(written))
        .extracting(q -> q.kind + " " + q.host)
        .containsExactly("quarantine node-7");
    assertThat(inForce(written.plus(Duration.ofHours(1)))).isEmpty();
  }

  @Test
  void theLatestReleasesOperatorsRecordsKeepTheirAuthority() throws IOException {
    Instant written = Instant.parse("2026-12-29T17:02:00Z");
    copy(new File("src/test/resources/v1-cd5fc27/directory"), written);

    assertThat(inForce(written)).singleElement().matches(Quarantine::wasAddedByAnOperator);
  }

  private void copy(File released, Instant written) throws IOException {
    FileUtils.copyDirectory(released, copy.toFile());
    // Git keeps no times.
    for (File file : FileUtils.listFiles(copy.toFile(), null, true)) {
      Files.setLastModifiedTime(file.toPath(), FileTime.from(written));
    }
  }

  @ParameterizedTest
  @CsvSource({
    "eb3ac28/directory,10",
    "cd5fc27/directory,7",
    "cd5fc27/shared-directory,5",
    "8521557/directory,9"
  })
  void eachRecordOpensWhole(String release, int records) throws Exception {
    File directory = new File("src/test/resources/v1-" + release);
    assertThat(FileUtils.listFiles(directory, new String[] {"json"}, true))
        .hasSize(records)
        .allSatisfy(
            file -> {
              JsonNode stored = Json.MAPPER.readTree(file);
              assertThat(Json.MAPPER.readTree(Json.write(RecordParser.record(stored.deepCopy()))))
                  .isEqualTo(stored);
            });
  }

  private List<Quarantine> inForce(Instant when) throws IOException {
    try (RecordFiles files = new RecordFiles(copy.toString(), new Configuration())) {
      return new QuarantineStore(
              files, QuarantineStore.MAX_TERM, file -> fail("unreadable: " + file))
          .readAll(when)
          .inForce(when);
    }
  }
}
