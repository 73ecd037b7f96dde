package io.gpuguard.it.scenario;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.HistoryServer;
import io.gpuguard.it.harness.Observer;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedNvml;
import io.gpuguard.simulated.SimulatedNvml.State;
import java.io.IOException;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.commons.io.IOUtils;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.TaskContext;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.slf4j.LoggerFactory;

/** One application has three incidents. Each test looks at a place where they should have gone. */
class ReportingIT {
  private static Cluster cluster;
  private static Path events;
  private static Path incidentDir;
  private static String terminationMessage;
  private static String prometheus;

  @BeforeAll
  static void runTheApplication() throws Exception {
    try (Cluster running = Cluster.withGpus(2, 1).withoutDriverLog().withNvml()) {
      cluster = running;
      events = Files.createDirectory(cluster.directory.resolve("events"));
      incidentDir = cluster.directory.resolve("not yet/made");
      Path termination = Files.createFile(cluster.directory.resolve("termination-log"));
      cluster
          .set("spark.eventLog.enabled", true)
          .set("spark.eventLog.dir", events)
          .set("spark.eventLog.compress", true)
          .set("spark.eventLog.rolling.enabled", true)
          .set("incidentDir", incidentDir)
          .set("terminationLog", termination)
          .set("spark.ui.enabled", true)
          .set("spark.ui.port", 0)
          .set("spark.redaction.string.regex", "ssn-\\d+")
          .set(
              "spark.metrics.conf.*.sink.prometheusServlet.class",
              "org.apache.spark.metrics.sink.PrometheusServlet")
          .set("spark.metrics.conf.*.sink.prometheusServlet.path", "/metrics/prometheus")
          .set("watchdog.interval", "1h")
          .set("maxConsecutiveErrors", 2)
          .set("spark.executorEnv.SPARK_GPU_GUARD_HOST", "node-7")
          .start();
      faultWhileReadingAFile();
      terminationMessage = new String(Files.readAllBytes(termination), UTF_8);
      streak();
      cluster.awaitExecutors(2);
      cluster.runOnce(
          () -> {
            SimulatedNvml.ofThisProcess().set(Faults.myGpu(), State.ECC, 2);
            Faults.killAndFail();
          });
      Cluster.await().until(() -> cluster.metric("executors.parked") == 1);
      cluster.runOnce(Faults::useGpu);
      Cluster.await().until(() -> cluster.metric("executors.watching") == 1);
      prometheus = get(cluster.spark.sc().uiWebUrl().get() + "/metrics/prometheus/");
    }
  }

  private static void faultWhileReadingAFile() throws Exception {
    Path input = Files.write(cluster.directory.resolve("part-7.txt"), Arrays.asList("row"));
    Marks marks = cluster.marks();
    cluster
        .spark
        .textFile(input.toString(), 1)
        .foreach(
            row -> {
              if (marks.set("fault")) {
                for (int i = 1; i <= 7; i++) {
                  LoggerFactory.getLogger("job")
                      .warn("warning {} token=abc {}", i, StringUtils.repeat('x', 1000));
                }
                Faults.killContext();
                throw new IOException(
                    Faults.cudf(
                        "CudaFatalException",
                        "row ssn-123 password=hunter2 \"><img src=x>&lt; "
                            + StringUtils.repeat("語", 50_000),
                        700));
              }
            });
    cluster.assertOneCleanHalt();
  }

  /** Whichever executor gets it twice is halted, and then the task is let through. */
  private static void streak() throws Exception {
    Marks marks = cluster.marks();
    Cluster.await().until(() -> cluster.metric("executors.noContext") == 2);
    cluster.run(
        2,
        i -> {
          if (i == 1) {
            marks.set("other executor busy");
            marks.await("attempt 1");
          } else if (TaskContext.get().attemptNumber() < 2) {
            marks.await("other executor busy");
            marks.set("attempt " + TaskContext.get().attemptNumber());
            throw Faults.cudf("CudaException", "invalid argument", 1);
          }
        });
  }

  private static String get(String url) throws IOException {
    return IOUtils.toString(new URL(url), UTF_8);
  }

  @Test
  void theIncidentSaysWhatFailedWhereAndOnWhichData() {
    JsonNode incident = cluster.seen.incidents.get(0);
    assertThat(incident.get("host").asText()).isEqualTo("node-7");
    int gpu = incident.at("/gpu/address").asInt();
    assertThat(incident.at("/gpu/uuid").asText()).isEqualTo(SimulatedCuda.uuid(gpu));
    assertThat(incident.at("/gpu/pciBusId").asText()).isEqualTo("0000:0" + (gpu + 1) + ":00.0");
    assertThat(incident.at("/health/driverVersion").asText()).isEqualTo("simulated");
    assertThat(incident.at("/blame/target").asText()).isEqualTo("application");
    assertThat(incident.at("/tasks/0/inputFile").asText()).endsWith("/part-7.txt");
    assertThat(incident.at("/exception/type").asText())
        .isEqualTo("ai.rapids.cudf.CudaFatalException");
    assertThat(incident.get("recentLogs"))
        .hasSize(5)
        .allMatch(line -> line.asText().length() == 512);
    assertThat(incident.at("/recentLogs/0").asText()).startsWith("WARN warning 3");
    assertThat(incident.toString())
        .contains("(redacted)")
        .doesNotContain("hunter2", "ssn-123", "token=abc");
  }

  @Test
  void aStreakOfErrorsHalts() {
    JsonNode incident = cluster.seen.incidents.get(1);
    assertThat(incident.get("detectedBy").asText()).isEqualTo("error_streak");
    assertThat(incident.get("cudaName").asText()).isEqualTo("cudaErrorInvalidValue");
    assertThat(incident.at("/tasks/0/attempt").asInt()).isOne();
  }

  @Test
  void incidentDirHoldsEachWholeAndNothingElse() throws IOException {
    assertThat(incidentDir.toFile().list()).hasSize(4).contains("quarantines");
    for (JsonNode incident : cluster.seen.incidents) {
      Path file = incidentDir.resolve(incident.get("id").asText() + ".json");
      ObjectNode stored = (ObjectNode) Observer.parse(new String(Files.readAllBytes(file), UTF_8));
      assertThat(stored.remove("aftermath").get("jobsSucceeded")).hasSize(1);
      assertThat(stored).isEqualTo(incident);
    }
  }

  @Test
  void theSummaryIsInTheLogTheRemovalAndTheTerminationMessage() {
    String root =
        "CUDA_ERROR_ILLEGAL_ADDRESS (700): ai.rapids.cudf.CudaFatalException: row *********(redacted)";
    assertThat(cluster.log.text())
        .contains("GPU incident: " + root)
        .containsOnlyOnce("saw 3 GPU incident(s) and 1 quarantine(s)");
    assertThat(
            cluster
                .seen
                .removals
                .get(cluster.seen.incidents.get(0).get("executorId").asText())
                .get(0))
        .startsWith(root)
        .contains("'][img src=x]+lt;");
    assertThat(terminationMessage).startsWith(root);
    assertThat(terminationMessage.getBytes(UTF_8).length).isLessThanOrEqualTo(4096);
  }

  @Test
  void prometheusServesEveryMetricThatTheAlertRulesUse() throws IOException {
    assertThat(prometheus)
        .containsPattern("GpuGuardPlugin_incidents_Count\\S* 3\n")
        .containsPattern("GpuGuardPlugin_quarantinedGpus_Value\\S* 1\n")
        .containsPattern("GpuGuardPlugin_executors_watching_Value\\S* 1\n");
    String docs =
        new String(
            Files.readAllBytes(
                Artifacts.repository().toPath().resolve("examples/prometheus-rules.yml")),
            UTF_8);
    int names = 0;
    for (Matcher name = Pattern.compile("GpuGuardPlugin_\\w+_(Count|Value)").matcher(docs);
        name.find();
        names++) {
      assertThat(prometheus).containsPattern("metrics_app_\\w+_driver_\\w+" + name.group());
    }
    assertThat(names).isEqualTo(2);
  }

  @Test
  void theReportCommandCountsEachIncidentOnceAcrossSources() throws Exception {
    Path json = cluster.directory.resolve("report.json");
    ProcessBuilder report =
        new ProcessBuilder(
            Artifacts.repository() + "/bin/spark-submit",
            // Left to its defaults, Spark 3.3 logs to stdout.
            "--driver-java-options",
            "-Dlog4j2.configurationFile=" + Artifacts.tests() + "/log4j2.properties",
            "--class",
            "io.gpuguard.report.Main",
            Artifacts.plugin(),
            "--json",
            events.toString(),
            incidentDir.toString());
    assertThat(report.redirectOutput(json.toFile()).start().waitFor()).isZero();
    JsonNode printed = Observer.parse(new String(Files.readAllBytes(json), UTF_8));
    printed.get("incidents").forEach(incident -> ((ObjectNode) incident).remove("aftermath"));
    assertThat(printed.get("incidents")).containsExactlyElementsOf(cluster.seen.incidents);
    assertThat(printed.get("quarantines")).containsExactlyElementsOf(cluster.seen.quarantines);
    assertThat(printed.get("skipped").asInt()).isZero();
  }

  @Test
  void aHistoryServerWithoutTheJarReplaysTheLog() throws Exception {
    String application = cluster.seen.lastIncident().get("applicationId").asText();
    try (HistoryServer history = new HistoryServer(events, application)) {
      assertThat(Observer.parse(history.text("/jobs"))).hasSize(4);
      assertThat(history.text("/allexecutors")).contains("spark-gpu-guard halted executor");
    }
  }
}
