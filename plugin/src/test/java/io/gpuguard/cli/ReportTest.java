package io.gpuguard.cli;

import static io.gpuguard.record.Samples.incident;
import static io.gpuguard.record.Samples.throwing;
import static java.nio.charset.StandardCharsets.UTF_16;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.record.Blame;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Samples;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import java.util.zip.GZIPOutputStream;
import org.apache.spark.SparkConf;
import org.apache.spark.io.CompressionCodec$;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ReportTest {
  /** Released files. They are never edited: a new version of the format gets a new folder. */
  static final Path V1 = Paths.get("src/test/resources/v1");

  private static final String OTHER_EVENT = "{\"Event\":\"SparkListenerLogStart\"}\n";

  private static final String WITH_PLUGIN =
      "{\"Event\":\"SparkListenerEnvironmentUpdate\",\"Spark Properties\":"
          + "{\"spark.plugins\":\"io.gpuguard.GpuGuardPlugin\"}}\n";

  @TempDir Path temp;

  private Path write(String name, String text) throws IOException {
    return Files.write(temp.resolve(name), text.getBytes(UTF_8));
  }

  private static String text(Path file) throws IOException {
    return new String(Files.readAllBytes(file), UTF_8);
  }

  private static String event(String incident) {
    return "{\"Event\":\"io.gpuguard.event.GpuIncidentEvent\",\"incident\":" + incident + "}\n";
  }

  @Test
  void theTablesAreAlignedAndEvidenceAgainstAGpuOutweighsALaterIncident() throws IOException {
    Incident hardware = Samples.incident("1", 0);
    hardware.blame = Blame.of(Blame.Target.HARDWARE, "Xid 48.", "Reset it.");
    Incident later = Samples.incident("2", 0);
    later.time = "2026-12-02T11:00:00Z";
    assertThat(new ReportRun(write("both.json", Json.write(later) + Json.write(hardware))).out)
        .contains(
            "2 GPU incidents on 1 host in 1 application.",
            "  Host    GPU                    Faults  Incidents  Apps  Blame                      Last (UTC)\n",
            "  host-0  GPU-0 (simulated GPU)  2       2          1     application 1, hardware 1  2026-12-02 11:00:00\n",
            "  Cordon and reset: GPU-0 (simulated GPU) on host-0\n    Xid 48. Reset it.\n");
  }

  @Test
  void readsVersionOneWhole() throws IOException {
    assertThat(new ReportRun("--json", V1.resolve("incident.json")).json().get("incidents"))
        .containsExactly(Json.MAPPER.readTree(V1.resolve("incident.json").toFile()));
    List<JsonNode> incidents = new ArrayList<>();
    List<JsonNode> quarantines = new ArrayList<>();
    for (String line : Files.readAllLines(V1.resolve("event-log"))) {
      incidents.addAll(Json.MAPPER.readTree(line).findValues("incident"));
      quarantines.addAll(Json.MAPPER.readTree(line).findValues("quarantine"));
    }
    ReportRun run = new ReportRun("--json", V1.resolve("event-log"));
    assertThat(run.json().get("incidents")).hasSize(3).containsExactlyElementsOf(incidents);
    assertThat(run.json().get("quarantines")).hasSize(1).containsExactlyElementsOf(quarantines);
    assertThat(run.err).isEmpty();
    assertThat(new ReportRun(V1).out)
        .contains("By host and GPU", "By cause", "Quarantines", "uncorrected ECC errors rose by 2");
  }

  @Test
  void readsAllThatEb3ac28WroteWhole() throws IOException {
    Path released = V1.resolveSibling("v1-eb3ac28");
    ReportRun run = new ReportRun("--json", released.resolve("directory"));
    assertThat(run.err).isEmpty();
    List<JsonNode> read = new ArrayList<>();
    run.json().get("incidents").forEach(read::add);
    run.json().get("quarantines").forEach(read::add);
    run.json().get("wouldQuarantine").forEach(read::add);
    try (Stream<Path> all = Files.walk(released.resolve("directory"))) {
      assertThat(all.filter(file -> file.toString().matches("(?!.*/fleet/).*json")))
          .hasSize(5)
          .allSatisfy(file -> assertThat(read).contains(Json.MAPPER.readTree(file.toFile())));
    }
    ReportRun logged = new ReportRun("--json", released.resolve("event-log"));
    assertThat(logged.err).isEmpty();
    assertThat(logged.json().get("incidents")).isEqualTo(run.json().get("incidents"));
  }

  @Test
  void readsWhatCd5fc27WroteWhole() throws IOException {
    Path released = V1.resolveSibling("v1-cd5fc27");
    ReportRun stored = new ReportRun("--json", released.resolve("shared-directory"));
    ReportRun logged = new ReportRun("--json", released.resolve("event-log"));

    assertThat(stored.err + logged.err).isEmpty();
    assertThat(stored.json().get("incidents")).hasSize(2).isEqualTo(logged.json().get("incidents"));
    assertThat(stored.json().get("quarantines"))
        .hasSize(1)
        .isEqualTo(logged.json().get("quarantines"));
  }

  @Test
  void readsWhat8521557WroteWhole() throws IOException {
    Path released = V1.resolveSibling("v1-8521557");
    ReportRun stored = new ReportRun("--json", released.resolve("directory"));
    ReportRun logged = new ReportRun("--json", released.resolve("event-log"));

    assertThat(stored.err + logged.err).isEmpty();
    assertThat(logged.json().get("incidents")).hasSize(4);
    assertThat(stored.json().get("incidents"))
        .hasSize(5)
        .containsAll(logged.json().get("incidents"));
    assertThat(stored.json().findValuesAsText("forgiven")).containsExactly("true", "true");
  }

  @ParameterizedTest
  @ValueSource(strings = {"lz4", "lzf", "snappy", "zstd"})
  void readsEachOfSparksCodecsWholeOrStillBeingWritten(String codec) throws IOException {
    Path log = temp.resolve("app-1." + codec);
    try (OutputStream out =
        CompressionCodec$.MODULE$
            .createCodec(new SparkConf(), codec)
            .compressedOutputStream(Files.newOutputStream(log))) {
      Files.copy(V1.resolve("event-log"), out);
      for (int i = 0; i < 40_000; i++) {
        out.write(
            ("{\"Event\":\"SparkListenerTaskEnd\",\"n\":" + i * 7919L + "}\n").getBytes(UTF_8));
      }
    }
    assertThat(new ReportRun(log).out).isEqualTo(new ReportRun(V1.resolve("event-log")).out);
    byte[] whole = Files.readAllBytes(log);
    ReportRun cut =
        new ReportRun(
            Files.write(
                temp.resolve("app-2." + codec + ".inprogress"),
                Arrays.copyOf(whole, whole.length - 50)));
    assertThat(cut.out).isEqualTo(new ReportRun(log).out);
    assertThat(cut.err).startsWith("Warning: skipped 1 (1 cut off");
    Random random = new Random(1);
    for (int round = 0; round < 20; round++) {
      byte[] damaged = whole.clone();
      int at = round < 10 ? 12 + round : random.nextInt(whole.length - 4);
      Arrays.fill(damaged, at, at + 4, (byte) 0x7f);
      assertThat(new ReportRun(Files.write(log, damaged)).status).isIn(0, 1);
    }
  }

  @Test
  void readsFilesAsPeopleSaveThem() throws IOException {
    String log = text(V1.resolve("event-log"));
    Path gzip = temp.resolve("log.gz");
    try (OutputStream out = new GZIPOutputStream(Files.newOutputStream(gzip))) {
      out.write(log.getBytes(UTF_8));
    }
    for (Path variant :
        Arrays.asList(
            gzip,
            write("a log [1].txt", "\ufeff" + log.replace("\n", "\r\n\r\n")),
            write("no.newline", log.trim()))) {
      ReportRun run = new ReportRun(variant);
      assertThat(run.out + run.err).isEqualTo(new ReportRun(V1.resolve("event-log")).out);
    }
    String pretty = Json.MAPPER.readTree(V1.resolve("incident.json").toFile()).toPrettyString();
    for (Path variant :
        Arrays.asList(
            write("twice", pretty + pretty),
            write("array", "[" + pretty + "]"),
            Files.write(temp.resolve("powershell"), pretty.getBytes(UTF_16)),
            write("later", "{\"added\":[1]," + pretty.substring(1)))) {
      ReportRun run = new ReportRun(variant);
      assertThat(run.out + run.err).isEqualTo(new ReportRun(V1.resolve("incident.json")).out);
    }
  }

  @Test
  void countsWhatItSkipsInOneWarning() throws IOException {
    String good = Json.write(incident("1", 0));
    ReportRun run =
        new ReportRun(
            write(
                "log",
                OTHER_EVENT
                    + event(good.replace("\"version\":1", "\"version\":2"))
                    + "{\"Event\":\"io.gpuguard.event.Future\"}\n{\"Event\":\"org.example.Theirs\"}\ngarbage\n"
                    + event(good.replace("2026", "x"))
                    + event(good.replace("\"tasks\":[]", "\"tasks\":[null],\"recentLogs\":null"))
                    + "{\"Event\":\"SparkListenerTaskEnd\",\"a\":{\"b\":1}"));
    assertThat(run.status).isZero();
    assertThat(run.out).startsWith("1 GPU incident on 1 host in 1 application.");
    assertThat(run.err)
        .hasLineCount(1)
        .contains("skipped 5 (3 cut off or damaged, 1 of a newer version, 1 of an unknown kind)");
  }

  @Test
  void saysSoWhenThereAreNoIncidents() throws IOException {
    Path rolling = Files.createDirectory(temp.resolve("eventlog_v2_app"));
    Files.createFile(rolling.resolve("appstatus_app.inprogress"));
    Files.createFile(rolling.resolve("events_2_app.zstd"));
    Files.write(rolling.resolve("events_1_app"), OTHER_EVENT.getBytes(UTF_8));
    ReportRun run = new ReportRun(temp);
    assertThat(run.out + run.err)
        .isEqualTo(
            "The plugin recorded no incident. Read the event log of 1 application, of which 0 ran"
                + " the plugin. The rest show no fatal CUDA error.\n");
    Files.write(rolling.resolve("events_1_app"), WITH_PLUGIN.getBytes(UTF_8));
    assertThat(new ReportRun(temp).out)
        .startsWith("No GPU incidents. ")
        .contains("1 ran the plugin.");
    write("README", "notes");
    assertThat(new ReportRun(temp).err).contains("1 not a log", "README");
  }

  @Test
  void refusesWhatItCannotRead() throws IOException {
    for (Path file :
        Arrays.asList(
            write("text", "hello"),
            write("empty", ""),
            write("package.json", "{\"version\":1}"),
            write("fake.zstd", "hello"),
            Files.write(temp.resolve("binary"), new byte[] {0, 0, -1, -2, 5}))) {
      ReportRun run = new ReportRun(V1, file);
      assertThat(run.err)
          .isEqualTo("Error: " + file + ": not an incident file or a Spark event log\n");
      assertThat(run.status).isOne();
    }
    assertThat(new ReportRun(temp.resolve("absent")).err).contains("absent: no such file");
    assertThat(new ReportRun(temp).err).contains("holds no incident file");
    assertThat(new ReportRun("nofs://x/y").status).isOne();
    assertThat(new ReportRun("--html", temp.resolve("no/dir.html"), V1).err)
        .contains("can't write");
    assertThat(new ReportRun("--html", temp.resolve("text"), V1).err).contains("would overwrite");
    assertThat(
            new int[] {
              new ReportRun().status,
              new ReportRun("--jsn", V1).status,
              new ReportRun(V1, "--html").status
            })
        .containsOnly(2);
  }

  @Test
  void putsRepeatOffendersFirstCountsASharedFaultOnceAndKeepsTextAsText() throws IOException {
    List<Incident> incidents =
        Arrays.asList(
            incident("a", 0),
            incident("b", 0),
            incident("c", 0),
            incident("d", 1),
            throwing(incident("e", 1), "\033]0;owned\007\u009b2J\nforged"));
    incidents.get(1).sameFaultAs = incidents.get(2).sameFaultAs = "app-a";
    Path file = write("all.json", Json.write(incidents));
    JsonNode byGpu = new ReportRun("--json", file).json().get("byGpu");
    assertThat(byGpu.findValuesAsText("host")).containsExactly("host-1", "host-0");
    assertThat(byGpu.findValuesAsText("faults")).containsExactly("2", "1");
    assertThat(new ReportRun(file).out + new ReportRun("--json", file).out)
        .doesNotContain("\033", "\007", "\u009b", "\nforged");
  }

  @Test
  void showsProgressThroughALineThatItNeverHolds() throws IOException {
    Path log = temp.resolve("big");
    try (OutputStream out = Files.newOutputStream(log)) {
      out.write("{\"Event\":\"SQLExecutionStart\",\"plan\":\"".getBytes(UTF_8));
      byte[] megabyte = new byte[1_000_000];
      Arrays.fill(megabyte, (byte) 'x');
      for (int i = 0; i < 30; i++) {
        out.write(megabyte);
      }
      out.write(("\"}\n" + event(Json.write(incident("1", 0)))).getBytes(UTF_8));
    }
    ReportRun run = new ReportRun(log);
    assertThat(run.out).startsWith("1 GPU incident");
    assertThat(run.err).startsWith("\rRead 20 MB").doesNotContain("Warning");
  }
}
