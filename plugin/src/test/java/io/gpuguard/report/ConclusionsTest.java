package io.gpuguard.report;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.incident.Blame;
import io.gpuguard.incident.Health;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Json;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.incident.Samples;
import io.gpuguard.incident.Stored;
import io.gpuguard.incident.Text;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.commons.lang3.ArrayUtils;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What the report makes of many applications' incidents. Each alone blames the job's code. */
class ConclusionsTest {
  @TempDir Path temp;
  private final List<Stored> records = new ArrayList<>();

  /** In an application of its own. */
  private Incident fault(String job, int gpu) {
    Incident incident = Samples.incident("" + records.size(), gpu, 1, 0);
    incident.applicationId = "run-" + records.size();
    incident.applicationName = job;
    incident.user = "etl";
    incident.blame.advice = "Run it under compute-sanitizer.";
    records.add(incident);
    return incident;
  }

  private Run run(Object... options) throws IOException {
    Path file = Files.write(temp.resolve("all.json"), Json.write(records).getBytes(UTF_8));
    return new Run(ArrayUtils.add(options, file));
  }

  private List<String> advice(Object... options) throws IOException {
    List<String> rows = new ArrayList<>();
    for (JsonNode one : run(ArrayUtils.add(options, "--json")).json().get("advice")) {
      rows.add(one.get("action").asText() + " " + one.get("subject").asText().split("[ ,]")[0]);
    }
    return rows;
  }

  @ParameterizedTest
  @CsvSource({"1", "12"})
  void twelveApplicationsFaultingOnOneGpuIsTheCard(int jobs) throws IOException {
    for (int i = 0; i < 12; i++) {
      fault("job-" + i % jobs, 0);
    }
    assertThat(advice()).containsExactly("cordon_gpu GPU-0");
    assertThat(advice("--app", "run-3")).containsExactly("cordon_gpu GPU-0");
    assertThat(run().out)
        .containsSubsequence("What to do", "12 faults in 12 applications", "By host and GPU")
        .doesNotContain("compute-sanitizer");
  }

  @Test
  void jobsThatFaultOnEveryGpuConvictNoneWhateverTheirIncidentsSay() throws IOException {
    for (int gpu = 0; gpu < 4; gpu++) {
      fault("load 2026-12-0" + gpu, gpu);
      fault("train", gpu).blame.target = Blame.Target.HOST;
      fault("score", gpu).blame.target = Blame.Target.UNKNOWN;
    }
    assertThat(advice())
        .containsExactlyInAnyOrder("fix_job load", "fix_job train", "fix_job score");
    assertThat(run().out).contains("Fix the job: load *, owned by etl", "4 faults on 4 GPUs");
  }

  @Test
  void aBadJobWithOneGpuToRunOnIsNotTheCard() throws IOException {
    for (int i = 0; i < 40; i++) {
      fault("bad", 0).applicationId = "run-" + i / 4;
    }
    assertThat(advice()).containsExactly("fix_job bad");
  }

  @Test
  void aStrayFaultOrASecondBadCardHidesNone() throws IOException {
    for (int i = 0; i < 16; i++) {
      fault("nightly", 0);
      fault("team-" + i % 4, 1);
      fault("stray", 2 + i);
    }
    assertThat(advice())
        .containsExactlyInAnyOrder("cordon_gpu GPU-0", "cordon_gpu GPU-1", "fix_job stray");
  }

  @Test
  void faultsThatFallOnBothGpusByChanceConvictNeither() throws IOException {
    for (int i = 0; i < 12; i++) {
      fault("job-" + i % 6, i < 8 ? 0 : 1);
    }
    assertThat(advice()).noneMatch(row -> row.startsWith("cordon_gpu"));
  }

  @Test
  void oneFaultThatPassedIsNoReasonToFixAJobAndTheSmokeTestsGetsNoAdvice() throws IOException {
    fault("once", 0);
    fault("spark-gpu-guard smoke test", 1);
    assertThat(advice()).containsExactly("investigate once");
  }

  @Test
  void oneUsersBugConvictsNoCardUnderThreeNamesOrInThreeTrials() throws IOException {
    for (int i = 0; i < 12; i++) {
      fault("fold-" + i / 4, 0).applicationId = "folds-" + i / 4;
      fault("tried", 1).halted = false;
    }
    assertThat(advice()).hasSize(4).allMatch(row -> row.startsWith("fix_job"));
  }

  @Test
  void aJobThatMeetsSeveralBadCardsIsInnocent() throws IOException {
    for (int gpu = 0; gpu < 3; gpu++) {
      Incident incident = fault("unlucky", gpu);
      incident.blame = Blame.of(Blame.Target.HARDWARE, "ECC errors rose.", "Reset it.");
      incident.health = new Health();
      incident.health.uncorrectedEccSinceStart = 2L;
    }
    Arrays.asList("unlucky", "a", "b", "c").forEach(job -> fault(job, 3));
    Quarantine compared = Samples.record(Quarantine.QUARANTINE, "run-6", 3, Duration.ofHours(1));
    compared.onSuspicion = true;
    compared.tries = 4L;
    records.add(compared);
    assertThat(advice())
        .doesNotHaveDuplicates()
        .hasSize(4)
        .allMatch(row -> row.startsWith("cordon_gpu"));
  }

  @Test
  void aSharedServersUsersAreToldApartAndTrialsAreMarked() throws IOException {
    for (String user : Arrays.asList("first", "second")) {
      Incident incident = fault("server", 0);
      incident.applicationId = "server-1";
      incident.halted = false;
      incident.work = Arrays.asList(Incident.Work.of(1));
      incident.work.get(0).connectUser = user;
    }
    assertThat(run().out)
        .contains("2 of them in a trial", "server, owned by first", "server, owned by second")
        .containsPattern("server-1 +server +second +1 \\(1 trial\\)");
  }

  @Test
  void quarantinesShowTheirEndAndStateAndARepairedGpuNeedsNothing() throws IOException {
    Incident incident = fault("job", 2);
    incident.time = Instant.now().minusSeconds(60).toString();
    incident.blame.target = Blame.Target.HARDWARE;
    Quarantine current = Samples.record(Quarantine.QUARANTINE, "a", 0, Duration.ofHours(1));
    Quarantine repaired = Samples.record(Quarantine.QUARANTINE, "a", 2, Duration.ofHours(1));
    Quarantine release = Samples.record(Quarantine.RELEASE, "", 2, Duration.ofHours(1));
    release.ends = Arrays.asList(repaired.id);
    records.addAll(
        Arrays.asList(
            current,
            Samples.record(Quarantine.QUARANTINE, "a", 1, Duration.ZERO),
            repaired,
            release,
            Samples.record(Quarantine.WOULD_QUARANTINE, "a", 3, Duration.ofHours(1))));
    assertThat(run().out)
        .containsPattern("GPU-0 .* in force .* " + Text.time(current.end()))
        .containsPattern("GPU-1 .* ended")
        .containsPattern("GPU-2 .* released")
        .containsPattern("GPU-3 .* trial only");
    assertThat(advice()).containsExactly("none GPU-2");
    fault("later", 2).time = Instant.now().plusSeconds(60).toString();
    assertThat(advice()).containsExactly("investigate later", "none GPU-2");
    JsonNode json = run("--json").json();
    assertThat(json.get("quarantines")).hasSize(3);
    assertThat(json.get("inForce")).extracting(JsonNode::asText).containsExactly(current.id);
  }

  @ParameterizedTest
  @CsvSource({
    "--since, 7d, c",
    "--since, 2 weeks ago, c",
    "--since, 36H, c",
    "--since, 2020-06-02, b c",
    "--until, 2020-06-01, a",
    "--until, 2020-06-02 00:29:59, a",
    "--until, 2020-06-02T00:30Z, a b",
    "--since, 2020-06-02T01:00:00+02:00, a b c",
    "--since, 2020-06-02 01:00:00 +0100, b c",
    "--host, HOST-1, b",
    "--host, host-2, c",
    "--app, run-0, a",
    "--app, b, b",
    "--blame, Hardware, b"
  })
  void narrows(String option, String value, String expected) throws IOException {
    fault("a", 0).time = "2020-06-01T23:30:00Z";
    Incident second = fault("b", 1);
    second.time = "2020-06-02T00:30:00Z";
    second.blame.target = Blame.Target.HARDWARE;
    Incident third = fault("c", 2);
    third.time = Instant.now().minus(Duration.ofDays(1)).toString();
    third.host += ".example.org";
    assertThat(
            run("--json", option, value)
                .json()
                .get("incidents")
                .findValuesAsText("applicationName"))
        .containsExactly(expected.split(" "));
  }

  @ParameterizedTest
  @CsvSource({"--since, last week", "--until, 2026-13-01", "--since, 7", "--blame, card"})
  void aBadFilterIsNamed(String option, String value) throws IOException {
    Run run = run(option, value);
    assertThat(run.err).startsWith("Error: " + option + " is '" + value + "'");
    assertThat(run.status).isEqualTo(2);
  }
}
