package io.gpuguard.cli;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toList;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.device.Blamer;
import io.gpuguard.record.Blame;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Health;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.Samples;
import io.gpuguard.record.Stored;
import io.gpuguard.record.Text;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.TreeSet;
import org.apache.commons.lang3.ArrayUtils;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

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

  private ReportRun run(Object... options) throws IOException {
    Path file = Files.write(temp.resolve("all.json"), Json.write(records).getBytes(UTF_8));
    return new ReportRun(ArrayUtils.add(options, file));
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
  void faultsThatMerelyGatherOnOneGpuAreToBeLookedInto(int jobs) throws IOException {
    for (int i = 0; i < 12; i++) {
      fault("job-" + i % jobs, 0);
    }
    assertThat(advice()).containsExactly("investigate GPU-0");
    assertThat(advice("--app", "run-3")).containsExactly("investigate GPU-0");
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
        .containsExactlyInAnyOrder("investigate GPU-0", "investigate GPU-1", "fix_job stray");
  }

  @Test
  void faultsThatFallOnBothGpusByChanceConvictNeither() throws IOException {
    for (int i = 0; i < 12; i++) {
      fault("job-" + i % 6, i < 8 ? 0 : 1);
    }
    assertThat(advice()).noneMatch(row -> row.contains("GPU-"));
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
    assertThat(advice()).containsExactly("cordon_gpu GPU-0", "none GPU-2");
    fault("later", 2).time = Instant.now().plusSeconds(60).toString();
    assertThat(advice()).containsExactly("cordon_gpu GPU-0", "investigate later", "none GPU-2");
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

  @Test
  void aFullHostNameChoosesOnlyThatName() throws IOException {
    fault("a", 0);
    assertThat(run("--json", "--host", "host-0.example.org").json().get("incidents")).isEmpty();
  }

  @Test
  void eachRowOfTheJsonHasItsOwnSubjectAndTheCounts() throws IOException {
    fault("a", 0).gpu = null;
    JsonNode json = run("--json").json();
    String counts = " incidents faults trials applications hosts gpus blame last";
    assertFields(json.at("/byGpu/0"), "host" + counts);
    assertFields(json.at("/byCause/0"), "cause" + counts);
    assertFields(json.at("/byApplication/0"), "applicationId applicationName owner" + counts);
  }

  private static void assertFields(JsonNode row, String names) {
    assertThat(row.fieldNames()).toIterable().containsExactlyInAnyOrder(names.split(" "));
  }

  @ParameterizedTest
  @CsvSource({"--since, last week", "--until, 2026-13-01", "--since, 7", "--blame, card"})
  void aBadFilterIsNamed(String option, String value) throws IOException {
    ReportRun run = run(option, value);
    assertThat(run.err).startsWith("Error: " + option + " is '" + value + "'");
    assertThat(run.status).isEqualTo(2);
  }

  private Quarantine release(int gpu, String time) {
    Quarantine release = Samples.record(Quarantine.RELEASE, "", gpu, Duration.ZERO);
    release.id += time;
    release.time = time;
    records.add(release);
    return release;
  }

  private Incident eccError(String job, int gpu, boolean withNvml) {
    Incident incident = fault(job, gpu);
    incident.cudaCode = withNvml ? 700 : 214;
    incident.health = withNvml ? new Health() : null;
    if (withNvml) {
      incident.health.uncorrectedEccSinceStart = 1L;
    }
    incident.blame = Blamer.judge(incident);
    return incident;
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aQuarantineThatIsOverIsNoAdviceAgainstTheCard(boolean released) throws IOException {
    Quarantine march =
        Samples.record(Quarantine.QUARANTINE, "march", 0, Duration.ofDays(released ? 1 : 0));
    march.time = "2026-03-01T00:00:00Z";
    march.onSuspicion = true;
    march.tries = 4L;
    records.add(march);
    release(released ? 0 : 1, "2026-03-02T00:00:00Z").ends =
        Arrays.asList(released ? march.id : "");
    fault("december", 0);

    assertThat(advice()).containsExactly("investigate december");
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aBadJobAndABadCardAreBothNamed(boolean withNvml) throws IOException {
    for (int i = 0; i < 28; i++) {
      fault("racy", i % 2);
    }
    eccError("racy", 0, withNvml);

    assertThat(advice()).containsExactly("cordon_gpu GPU-0", "fix_job racy");
  }

  @Test
  void releasingAHostDoesNotClearItsBrokenCard() throws IOException {
    eccError("job", 0, true);
    Quarantine host = release(0, "2026-12-02T00:00:00Z");
    host.wholeHost = true;
    host.gpu = new Gpu();

    assertThat(advice()).containsExactly("cordon_gpu GPU-0");
  }

  private List<String> against(String gpus) throws IOException {
    return advice().stream()
        .filter(row -> row.matches("(cordon_gpu|fix_host|investigate) GPU-" + gpus))
        .sorted()
        .collect(toList());
  }

  @Test
  void evidenceCondemnsOnlyItsOwnGpuAndAReleaseClearsAllThatCameBeforeIt() throws IOException {
    for (int seed = 0; seed < 100; seed++) {
      Random random = new Random(seed);
      records.clear();
      Set<String> withEvidence = new TreeSet<>();
      for (int i = random.nextInt(40); i >= 0; i--) {
        int gpu = random.nextInt(1 + random.nextInt(4));
        String job = "job-" + random.nextInt(1 + seed % 5);
        if (random.nextInt(15) == 0) {
          eccError(job, gpu, random.nextBoolean());
          withEvidence.add("cordon_gpu GPU-" + gpu);
        } else {
          fault(job, gpu).tasks.get(0).partition = random.nextInt(9);
        }
      }
      assertThat(advice())
          .as("seed %d", seed)
          .filteredOn(row -> row.startsWith("cordon"))
          .hasSameElementsAs(withEvidence);

      int gpu = random.nextInt(4);
      List<String> others = against("[^" + gpu + "]");
      for (int i = random.nextInt(9); i >= 0; i--) {
        eccError("job-0", gpu, random.nextBoolean());
      }
      assertThat(against("" + gpu)).as("seed %d", seed).containsExactly("cordon_gpu GPU-" + gpu);
      assertThat(against("[^" + gpu + "]")).as("seed %d", seed).isEqualTo(others);

      release(gpu, "2026-12-02T00:00:00Z");
      fault("later", gpu).time = "2026-12-03T00:00:00Z";
      assertThat(against(".")).as("seed %d", seed).isEqualTo(others);
    }
  }

  @Test
  void badRowsCountAgainstNoGpu() throws IOException {
    for (long row = 0; row < 12; row++) {
      fault("scoring", 0).badRow = row;
    }
    assertThat(advice()).containsExactly("investigate scoring");
    assertThat(run().out).contains("set aside 12 bad rows");
  }
}
