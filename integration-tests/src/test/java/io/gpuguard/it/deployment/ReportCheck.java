package io.gpuguard.it.deployment;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Commands;
import io.gpuguard.it.harness.HistoryServer;
import io.gpuguard.it.harness.Observer;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.RapidsHook;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.time.Instant;
import org.apache.spark.SparkException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The report on logs that real applications wrote without the plugin, and at a fleet's scale. */
class ReportCheck {
  @TempDir Path temp;

  private static Cluster logging(Path events, String plugins) throws Exception {
    return new Cluster(1, 1)
        .set("spark.plugins", plugins)
        .set("spark.task.maxFailures", 2)
        .set("spark.eventLog.enabled", true)
        .set("spark.eventLog.compress", true)
        .set("spark.eventLog.rolling.enabled", plugins.isEmpty())
        .set("spark.eventLog.dir", events)
        .start();
  }

  private static void assertFails(Cluster cluster, String type, String message, int code) {
    assertThatThrownBy(
            () ->
                cluster.run(
                    1,
                    i -> {
                      Faults.workFor(200);
                      throw Faults.cudf(type, message, code);
                    }))
        .isInstanceOf(SparkException.class);
  }

  @Test
  void whatFaultsCostBeforeThePlugin() throws Exception {
    Path events = Files.createDirectory(temp.resolve("events"));
    String stock;
    try (Cluster cluster = logging(events, "")) {
      stock = cluster.spark.sc().applicationId();
      assertFails(cluster, "CudaFatalException", "out of memory", 2);
      assertFails(cluster, "CudaFatalException", "an illegal memory access was encountered", 700);
    }
    try (Cluster cluster = logging(events, RapidsHook.class.getName())) {
      assertFails(cluster, "CudaFatalException", "an illegal memory access was encountered", 700);
      cluster.awaitExit("0", 20);
      cluster.awaitExit("1", 20);
    }
    Path zip = temp.resolve("eventLogs.zip");
    try (HistoryServer history = new HistoryServer(events, stock)) {
      Files.write(zip, history.bytes("/logs"));
    }

    assertThat(Commands.run("report", zip))
        .contains(
            "1 application, of which 0 ran the plugin", "2 fatal CUDA task failures", "inferred")
        .contains("job 1 of test (" + stock)
        .doesNotContain("No GPU incidents", "job 0 of", "skipped");
    String output = Commands.run("report", "--json", events, zip);
    JsonNode report = Observer.parse(output.substring(output.indexOf('{')));
    assertThat(report.get("applicationsRead").asInt()).isEqualTo(2);
    assertThat(report.get("inferred")).hasSize(1);
    JsonNode host = report.at("/inferred/0");
    assertThat(host.get("host").asText()).isEqualTo("127.0.0.1");
    assertThat(host.get("exitsWith20").asInt()).isEqualTo(2);
    assertThat(host.get("failedJobs")).hasSize(2);
    assertThat(host.get("taskMillisLost").asLong()).isGreaterThanOrEqualTo(4 * 200);
  }

  @Test
  void aHundredThousandIncidentsInASmallHeap() throws Exception {
    Path released =
        Paths.get(Artifacts.repository() + "/plugin/src/test/resources/v1/incident.json");
    ObjectNode incident =
        (ObjectNode) Observer.parse(new String(Files.readAllBytes(released), UTF_8));
    incident.putArray("recentLogs");
    ((ObjectNode) incident.get("exception")).put("stack", "");
    Path directory = Files.createDirectory(temp.resolve("incidents"));
    for (int i = 0; i < 100_000; i++) {
      String id = "application_1798216658994_" + i / 5 + "-" + i + "-1798216664248";
      incident
          .put("id", id)
          .put("applicationId", "application_1798216658994_" + i / 5)
          .put("host", "node-" + i % 500)
          .put("time", Instant.ofEpochSecond(1_700_000_000 + i).toString());
      ((ObjectNode) incident.get("gpu")).put("uuid", "GPU-" + i % 4000);
      ((ObjectNode) incident.get("exception"))
          .put("message", String.format("at address %0300d", i));
      Files.write(
          directory.resolve(i / 10 + ".json"), incident.toString().getBytes(UTF_8), CREATE, APPEND);
    }
    Path page = temp.resolve("page.html");
    assertThat(Commands.run("report", "--html", page, directory))
        .contains("100000 GPU incidents on 500 hosts in 20000 applications");
    assertThat(page)
        .content(UTF_8)
        .contains("Only the newest 300 of 100000", "-99999-")
        .doesNotContain("-99699-");
  }
}
