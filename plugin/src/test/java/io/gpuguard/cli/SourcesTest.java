package io.gpuguard.cli;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.stream.Collectors;
import java.util.zip.GZIPOutputStream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Input as operators really have it. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class SourcesTest {
  private static final String APP = "app-20261225163739-0000";

  @TempDir Path temp;
  private Path log;
  private Path status;
  private String expected;

  @BeforeEach
  void aRollingLog() throws IOException {
    Path folder = Files.createDirectory(temp.resolve("eventlog_v2_" + APP));
    log = Files.copy(ReportTest.V1.resolve("event-log"), folder.resolve("events_1_" + APP));
    status = Files.createFile(folder.resolve("appstatus_" + APP));
    Files.write(folder.resolve(".events_1_" + APP + ".crc"), new byte[] {1});
    expected = new ReportRun(log).out;
    assertThat(expected).startsWith("3 GPU incidents").containsPattern(APP + " +test +spark");
  }

  private void assertReads(Object... args) throws IOException {
    ReportRun run = new ReportRun(args);
    assertThat(run.out + run.err).isEqualTo(expected);
    assertThat(run.status).isZero();
  }

  @Test
  void aGlobQuotedOrExpanded() throws IOException {
    assertReads(temp + "/eventlog_v2_*");
    assertReads(temp + "/eventlog_v2_*/*");
    assertReads(status, log);
    Files.move(log.getParent(), temp.resolve("eventlog_v2_at 12:00"));
    assertReads(temp + "/event*/{events,appstatus}_*");
    assertThat(new ReportRun(temp + "/other-*").err).contains("other-*: no such file");
  }

  @Test
  void aZipWholeOrCutOff() throws IOException {
    Path file = temp.resolve("download");
    try (ZipOutputStream zip = new ZipOutputStream(Files.newOutputStream(file))) {
      zip.putNextEntry(new ZipEntry(log.getParent().getFileName() + "/"));
      for (Path entry : Arrays.asList(status, log)) {
        zip.putNextEntry(new ZipEntry(temp.relativize(entry).toString()));
        Files.copy(entry, zip);
      }
    }
    assertReads(file);
    assertReads(temp);
    byte[] whole = Files.readAllBytes(file);
    assertThat(new ReportRun(Files.write(file, Arrays.copyOf(whole, whole.length / 2))).err)
        .contains("cut off");
  }

  @Test
  void strayFilesAFifoAndLinksInCircles() throws Exception {
    Files.createSymbolicLink(temp.resolve("here"), Paths.get("."));
    Files.createSymbolicLink(temp.resolve("again"), Paths.get("."));
    assertReads(temp);
    for (String name :
        Arrays.asList("notes.zst", "notes.bz2", "notes.gz", "notes.deflate", "at 12:00")) {
      Files.write(temp.resolve(name), "notes".getBytes(UTF_8));
    }
    assertThat(new ProcessBuilder("mkfifo", temp + "/pipe").start().waitFor()).isZero();
    ReportRun run = new ReportRun(temp);
    assertThat(run.out).isEqualTo(expected);
    assertThat(run.err).startsWith("Warning: skipped 6 (6 not a log)").hasLineCount(1);
  }

  @Test
  void whenEveryRecordWasSkippedItSaysSo() throws IOException {
    String newer =
        new String(Files.readAllBytes(log), UTF_8).replace("\"version\":1", "\"version\":2");
    assertThat(new ReportRun(Files.write(log, newer.getBytes(UTF_8))).out)
        .startsWith("No incident could be read: 4 skipped.");
  }

  @Test
  void oddFilesAmongGoodLogsDoNotLeadTheReport() throws IOException {
    Files.write(
        log,
        Files.readAllLines(log).stream()
            .filter(line -> !line.contains("io.gpuguard.event"))
            .collect(Collectors.toList()));
    Files.write(
        temp.resolve("cut"),
        "{\"Event\":\"SparkListenerLogStart\"}\n{\"Event\":\"SparkListenerTaskEnd\",\"a"
            .getBytes(UTF_8));
    Files.write(temp.resolve("notes"), "notes".getBytes(UTF_8));
    ReportRun run = new ReportRun(temp);
    assertThat(run.out).doesNotContain("could be read").contains("Read the event log");
    assertThat(run.err).startsWith("Warning: skipped 2");
  }

  @Test
  void logsThatAreRolledAsDatabricksRollsThem() throws IOException {
    Path clusters = Files.createDirectory(temp.resolve("clusters"));
    for (String cluster : Arrays.asList("first", "second")) {
      Path folder = Files.createDirectory(clusters.resolve(cluster));
      try (OutputStream out =
          new GZIPOutputStream(
              Files.newOutputStream(folder.resolve("eventlog-2026-12-01--10-00.gz")))) {
        out.write(
            ("{\"Event\":\"SparkListenerApplicationStart\",\"App ID\":\"" + cluster + "\"}\n")
                .getBytes(UTF_8));
      }
      Files.write(
          folder.resolve("eventlog"),
          ("{\"Event\":\"SparkListenerTaskEnd\",\"Task End Reason\":{\"Reason\":\"ExceptionFailure\","
                  + "\"Description\":\"cudaErrorIllegalAddress\"},\"Task Info\":{\"Task ID\":1,\"Host\":\"node\"}}\n")
              .getBytes(UTF_8));
    }

    assertThat(new ReportRun(clusters).out)
        .contains("event log of 2 applications", "2 fatal CUDA task failures");
  }

  @Test
  void aZipOfSuchLogsWithTheNewestFileFirst() throws IOException {
    logsThatAreRolledAsDatabricksRollsThem();
    Path file = temp.resolve("download.zip");
    try (ZipOutputStream zip = new ZipOutputStream(Files.newOutputStream(file))) {
      for (String name : Arrays.asList("first/eventlog", "first/eventlog-2026-12-01--10-00.gz")) {
        zip.putNextEntry(new ZipEntry(name));
        Files.copy(temp.resolve("clusters/" + name), zip);
      }
    }
    assertThat(new ReportRun(file).out)
        .contains("event log of 1 application,", "1 fatal CUDA task failure");
  }
}
