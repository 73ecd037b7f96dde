package io.gpuguard.cli;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Samples;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** PySpark and Spark Connect give every job much the same call site. */
class JobNamesTest {
  @TempDir Path temp;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "count at NativeMethodAccessorImpl.java:0",
        "parquet at DirectMethodHandleAccessor.java:104",
        "save at <unknown>:0",
        "Spark Connect - session_id: \"0f1e\" user_context { user_id: \"al"
      })
  void unrelatedJobsAreToldApartByNamesThatTheirOwnersKnow(String callSite) throws IOException {
    List<Incident> all = new ArrayList<>();
    for (int i = 0; i < 6; i++) {
      Incident incident = Samples.incident("" + i, i, 1, 0);
      incident.applicationName = "pyspark-shell";
      incident.work = Arrays.asList(Incident.Work.of(1));
      incident.work.get(0).callSite = callSite;
      incident.work.get(0).description = callSite.startsWith("Spark Connect") ? callSite : null;
      incident.work.get(0).sqlExecutionId = "" + i;
      all.add(incident);
    }
    all.get(0).work.get(0).description = "embed 2026-12-01";
    all.get(1).work.get(0).tags = "scoring";
    all.get(2).work.get(0).group = "etl";
    Samples.throwing(all.get(3), "").exception.stack =
        "File \"/opt/pyspark.zip/pyspark/worker.py\", line 1, in main\n"
            + "File \"/jobs/rank.py\", line 9, in predict\n"
            + "File \"/env/site-packages/torch/nn.py\", line 2, in forward";
    all.get(4).tasks.get(0).inputFile = "s3a://lake/clicks/day=3/part-00004.parquet";
    ReportRun run =
        new ReportRun(
            "--json", Files.write(temp.resolve("all.json"), Json.write(all).getBytes(UTF_8)));

    assertThat(run.json().get("advice").findValuesAsText("subject"))
        .containsExactly(
            "pyspark-shell (embed *)",
            "pyspark-shell (scoring)",
            "pyspark-shell (etl)",
            "pyspark-shell (predict in rank.py)",
            "pyspark-shell (reading s3a://lake/clicks)",
            "pyspark-shell (SQL execution 5 of app)");
  }
}
