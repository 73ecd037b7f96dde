package io.gpuguard.cli;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.gpuguard.record.Authority;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.QuarantineStore;
import io.gpuguard.record.RecordFiles;
import io.gpuguard.record.Samples;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import org.apache.commons.io.IOUtils;
import org.apache.commons.lang3.ArrayUtils;
import org.apache.commons.lang3.StringUtils;
import org.apache.hadoop.conf.Configuration;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The command's real output, under the rules in examples/. PROMTOOL names Prometheus' tool. */
class PrometheusTest {
  private static final String PROMTOOL = System.getenv("PROMTOOL");
  private static final String NAME = "nightly \"étl\" \\ {x}";

  @TempDir Path directory;
  private String metrics;

  /** The rules' clock begins at 0. */
  private static Incident incidentAt(int minute) {
    Incident incident = Samples.incident("" + minute, 0);
    incident.time = Instant.ofEpochSecond(60L * minute).toString();
    incident.applicationName = NAME;
    return incident;
  }

  @BeforeEach
  void list() throws IOException {
    try (RecordFiles files = new RecordFiles(directory.toString(), new Configuration())) {
      for (Incident incident : Arrays.asList(incidentAt(0), incidentAt(10))) {
        files.write(RecordFiles.Folder.INCIDENTS, incident.id, incident);
      }
      QuarantineStore.add(files, Samples.record(Quarantine.QUARANTINE, "first", 0, null));
      QuarantineStore.add(files, Samples.record(Quarantine.QUARANTINE, "second", 0, null));
      Authority.write(files, Samples.record(Quarantine.QUARANTINE, "", 1, Duration.ofHours(1)));
    }
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    assertThat(
            new QuarantineCommand(new PrintStream(bytes, true, "US-ASCII"), System.err)
                .run(directory.toString(), "list", "--prometheus"))
        .isZero();
    metrics = bytes.toString("UTF-8");
  }

  @Test
  void eachGpuIsOneSeriesAndSoIsEachIncident() {
    assertThat(metrics)
        .containsOnlyOnce(
            "gpu_guard_quarantined{host=\"host-0\",gpu=\"GPU-0\",blame=\"hardware\",basis=\"evidence\"} 1\n")
        .contains(
            "incident=\"app-0\"} 0\n",
            "incident=\"app-10\"} 600\n",
            "name=\"nightly \\\"étl\\\" \\\\ {x}\"");
  }

  private void promtool(Path input, String... arguments) throws Exception {
    Process tool =
        new ProcessBuilder(ArrayUtils.insert(0, arguments, PROMTOOL))
            .redirectErrorStream(true)
            .redirectInput(input.toFile())
            .start();
    String output = IOUtils.toString(tool.getInputStream(), UTF_8);
    assertThat(tool.waitFor()).as(output).isZero();
  }

  private static void expect(ArrayNode checks, int minute, String query, int count) {
    ObjectNode check =
        checks
            .addObject()
            .put("eval_time", minute + "m")
            .put("expr", "count(" + query + ") or vector(0)");
    check.putArray("exp_samples").addObject().put("labels", "{}").put("value", count);
  }

  @Test
  void aSecondIncidentPagesAgainAndBothClear() throws Exception {
    assumeTrue(PROMTOOL != null, "PROMTOOL is not set");
    Path text = Files.write(directory.resolve("metrics"), metrics.getBytes(UTF_8));
    promtool(text, "check", "metrics");

    ObjectNode file = Json.MAPPER.createObjectNode();
    file.putArray("rule_files")
        .add(new File("../examples/prometheus-rules.yml").getCanonicalPath());
    ObjectNode test = file.putArray("tests").addObject().put("interval", "1m");
    ArrayNode series = test.putArray("input_series");
    String stalled =
        "metrics_app_%d_driver_plugin_io_gpuguard_GpuGuardPlugin_stalledTasks_Value 1\n";
    for (String line :
        (metrics + String.format(stalled, 1) + String.format(stalled, 2)).split("\n")) {
      if (!line.startsWith("#")) {
        String absent = line.contains("app-10") ? "_x10 " : "";
        series
            .addObject()
            .put("series", StringUtils.substringBeforeLast(line, " "))
            .put("values", absent + StringUtils.substringAfterLast(line, " ") + "+0x40");
      }
    }
    ArrayNode checks = test.putArray("promql_expr_test");
    String incidents =
        "ALERTS{alertname='GpuIncident',host='host-0',gpu='GPU-0',blame='application',application='app'}";
    expect(checks, 5, incidents, 1);
    expect(checks, 12, incidents, 2);
    expect(checks, 20, incidents, 1);
    expect(checks, 30, incidents, 0);
    expect(checks, 30, "ALERTS{alertname='GpuQuarantined'}", 1);
    expect(checks, 30, "ALERTS{alertname='GpuTasksStalled',application=~'app_[12]'}", 2);
    expect(checks, 30, "ALERTS{alertname='GpuIncidentsUnread'}", 0);
    expect(checks, 60, "ALERTS{alertname='GpuIncidentsUnread'}", 1);
    promtool(
        text,
        "test",
        "rules",
        Files.write(directory.resolve("test.yml"), file.toString().getBytes(UTF_8)).toString());
  }
}
