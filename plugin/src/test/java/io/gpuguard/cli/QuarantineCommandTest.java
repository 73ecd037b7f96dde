package io.gpuguard.cli;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.QuarantineStore;
import io.gpuguard.record.RecordFiles;
import io.gpuguard.record.Samples;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Locale;
import java.util.UUID;
import org.apache.commons.lang3.ArrayUtils;
import org.apache.hadoop.conf.Configuration;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class QuarantineCommandTest {
  private static final String BARE = "8f6e2c1a-07b3-4d59-a1c4-5e9b3d7f2a60";
  private static final String UUID = "GPU-" + BARE;

  @TempDir Path directory;
  private RecordFiles files;

  @BeforeEach
  void anIncidentNamesTheGpu() throws IOException {
    files = new RecordFiles(directory.toString(), new Configuration());
    Incident incident = Samples.incident("1", 0);
    incident.gpu.uuid = UUID;
    files.write(RecordFiles.Folder.INCIDENTS, incident.id, incident);
  }

  private String run(int status, String... args) {
    return runOn(directory.toString(), status, args);
  }

  private static String runOn(String directory, int status, String... args) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    PrintStream out = new PrintStream(bytes, true);
    int actual = new QuarantineCommand(out, out).run(ArrayUtils.insert(0, args, directory));
    assertThat(actual).as(bytes.toString()).isEqualTo(status);
    return bytes.toString();
  }

  private JsonNode listed() throws IOException {
    return Json.MAPPER.readTree(run(0, "list", "--json")).get("quarantines");
  }

  @ParameterizedTest
  @ValueSource(strings = {UUID, BARE, " " + UUID + ")", "(UUID: " + UUID + ")"})
  void addsListsAndReleases(String typed) throws IOException {
    assertThat(run(0, "list")).isEqualTo("No GPU is quarantined.\n");
    run(0, "add", typed, "--for", "2 days", "--reason", "RMA\033[2J 17");
    assertThat(run(0, "list"))
        .contains("host-0", UUID, "RMA", System.getProperty("user.name"))
        .doesNotContain("\033");
    JsonNode record = listed().get(0);
    assertThat(Instant.parse(record.get("until").asText()))
        .isEqualTo(Instant.parse(record.get("time").asText()).plus(Duration.ofDays(2)));
    assertThat(run(0, "release", typed.toUpperCase(Locale.ROOT))).startsWith("Released " + UUID);
    assertThat(listed()).isEmpty();
    run(0, "add", typed);
    assertThat(listed()).hasSize(1);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "GPU-8f6e2c1a-07b3-4d59-a1c4-5e9b3d7f2a06",
        "GPU-8f6e2c1a-07b3-4d59-a1c4-5e9b3d7f2a6",
        "GPU-8f6e2c1a-O7b3-4d59-a1c4-5e9b3d7f2a60",
        "8f6e2c1a-07b3-4d59a1c4-5e9b3d7f2a60",
        "GPU-8f6e2c1a",
        "GPU-8f6e",
        "gpu-8f6e2c1a"
      })
  void aMistypedUuidIsAnErrorThatNamesTheNearest(String typed) throws IOException {
    Incident another = Samples.incident("2", 1);
    another.gpu.uuid = "GPU-3b90d47e-c2f1-6e08-75da-c01274be9d35";
    files.write(RecordFiles.Folder.INCIDENTS, another.id, another);
    assertThat(run(1, "add", typed)).contains(typed, "nearest", UUID);
    run(0, "add", UUID);
    assertThat(run(1, "release", typed)).contains(typed, "nearest", UUID);
    assertThat(listed()).hasSize(1);
  }

  @Test
  void aWholeHostIsNamedByItsNameEvenIfThatBeginsWithGpu() throws IOException {
    assertThat(run(0, "add", "gpu-07")).contains("every GPU on gpu-07", "check it");
    run(0, "add", UUID);
    run(0, "add", "host-0");
    assertThat(run(0, "release", UUID))
        .contains("Still quarantined: every GPU on host-0", "release host-0");
    assertThat(run(1, "release", "gpu-7")).contains("nearest on record is gpu-07");
    run(0, "release", "HOST-0");
    assertThat(listed().findValuesAsText("host")).containsExactly("gpu-07");
  }

  @Test
  void aShortHostNameIsCompletedAndWhatNamesNoHostIsRefused() throws IOException {
    Incident incident = Samples.incident("2", 1);
    incident.host = "gpu-01.example.org";
    files.write(RecordFiles.Folder.INCIDENTS, incident.id, incident);
    assertThat(run(0, "add", "gpu-01")).contains("every GPU on gpu-01.example.org");
    run(0, "release", "gpu-01");
    run(1, "add", "0");
    run(1, "add", "0000:01:00.0");
    assertThat(listed()).isEmpty();
    assertThat(run(0, "release", UUID)).contains("no quarantine of its own", "Released");
    directory = directory.resolve("quarantines");
    assertThat(run(2, "list")).contains("Name the directory itself");
  }

  @ParameterizedTest
  @CsvSource({
    "'', 'list, add, release or check'",
    "add, takes one GPU",
    "add host-0 --for 31d, 30d at most",
    "add host-0 --for 5, such as 90min",
    "release host-0 --for 1h, options of add",
    "list --dry-run, an option of release",
    "list --json --prometheus, in place of --json",
    "init, operators' group",
    "list --jsn, no option --jsn"
  })
  void badUsageSaysWhatIsWrong(String line, String message) {
    assertThat(run(2, line.split(" "))).contains(message, "Usage");
  }

  @Test
  void aDirectoryThatDoesNotExistIsNotAnEmptyOne() {
    directory = directory.resolve("typo");
    assertThat(run(1, "add", UUID)).contains("typo does not exist");
    assertThat(directory).doesNotExist();
  }

  @Test
  void checkSaysErrorOnlyOfAQuarantinedHost() {
    assertThat(run(0, "check", "host-0")).startsWith("OK");
    assertThat(run(0, "add", UUID, "--reason", "RMA\n17")).contains("obey it");
    for (String name : new String[] {"host-0", "HOST-0.example.org", " host-0 "}) {
      assertThat(run(1, "check", name)).startsWith("ERROR").contains(UUID).hasLineCount(1);
    }
    run(0, "check", "host-00");
    run(0, "check");
    run(0, "release", UUID);
    assertThat(run(0, "check", "host-0")).doesNotContain("ERROR");
    run(0, "add", UUID, "--host", "127.0.0.1");
    run(1, "check");
  }

  @Test
  void aComparisonTakesNoHostFromEveryone() throws IOException {
    Quarantine record = Samples.record(Quarantine.QUARANTINE, "app", 0, Duration.ofHours(1));
    record.onSuspicion = true;
    QuarantineStore.add(files, record);
    assertThat(listed()).hasSize(1);
    run(0, "check", record.host);
  }

  @Test
  void checkOfADirectoryThatIsMissingOrSilentCondemnsNobody() throws IOException {
    directory = directory.resolve("missing");
    assertThat(run(3, "check")).contains("missing does not exist").doesNotContain("ERROR");
    try (ServerSocket silent = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      String address = "hdfs://127.0.0.1:" + silent.getLocalPort() + "/gpu-guard";
      assertThat(runOn(address, 3, "check")).contains("did not answer").doesNotContain("ERROR");
    }
  }

  private void evidenceAgainst(Gpu gpu) throws IOException {
    Quarantine record = Samples.record(Quarantine.QUARANTINE, "app-" + gpu.address, 0, null);
    record.gpu = gpu;
    QuarantineStore.add(files, record);
  }

  @Test
  void releasingAHostLeavesItsBrokenCardsOutAndSaysHowToReleaseThem() throws IOException {
    evidenceAgainst(Gpu.of(UUID, null, null, "0"));
    evidenceAgainst(Gpu.of(null, null, null, "1"));
    run(0, "add", "host-0", "--reason", "maintenance");

    assertThat(run(0, "release", "host-0", "--dry-run"))
        .containsPattern("Would end: .*maintenance");
    assertThat(listed()).hasSize(3);
    assertThat(run(0, "release", "host-0"))
        .containsPattern("Ended: .*maintenance")
        .containsPattern("Still quarantined: .*Xid 48.*release " + UUID)
        .containsPattern("Still quarantined: .*release host-0/1");
    assertThat(run(1, "check", "host-0")).contains("until an operator releases it");

    run(0, "release", UUID);
    run(0, "release", "host-0/1");
    run(0, "check", "host-0");
    Instant later = Instant.now().plus(Duration.ofDays(400));
    assertThat(new QuarantineStore(files, Duration.ZERO, file -> {}).readAll(later).inForce(later))
        .isEmpty();
  }

  @Test
  void checkSaysWhenItKnowsNothingOfTheHostOrTheDirectory() throws IOException {
    assertThat(run(0, "check", "host-0")).startsWith("OK").contains("Found no quarantine records");
    run(0, "add", UUID);
    assertThat(run(0, "check", "hots-0"))
        .startsWith("OK")
        .contains("No quarantine record names that host");
    run(0, "release", UUID);
    assertThat(run(0, "check", "host-0")).isEqualTo("OK: no GPU is quarantined on host-0.\n");
  }
}
