package io.gpuguard.record;

import static io.gpuguard.record.Quarantine.QUARANTINE;
import static io.gpuguard.record.Quarantine.RELEASE;
import static io.gpuguard.record.Samples.record;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.time.Duration.ofDays;
import static java.time.Duration.ofHours;
import static java.time.Duration.ofMinutes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.attribute.FileTime;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class QuarantineStoreTest {
  private static final AtomicInteger OPENED = new AtomicInteger();

  /** Counts the files that are opened. */
  public static final class Counting extends RawLocalFileSystem {
    @Override
    public FSDataInputStream open(org.apache.hadoop.fs.Path file, int buffer) throws IOException {
      OPENED.incrementAndGet();
      return super.open(file, buffer);
    }
  }

  @TempDir Path directory;
  private final List<String> unreadable = new ArrayList<>();
  private RecordFiles files;

  @BeforeEach
  void open() throws IOException {
    Configuration hadoop = new Configuration();
    hadoop.set("fs.file.impl", Counting.class.getName());
    files = new RecordFiles(directory.toString(), hadoop);
  }

  private QuarantineStore store() {
    return new QuarantineStore(files, ofHours(2), file -> unreadable.add(file.getName()));
  }

  private List<Quarantine> inForce(Duration later) throws IOException {
    Instant now = Instant.now().plus(later);
    return store().readAll(now).inForce(now);
  }

  private Quarantine add(Quarantine record) throws IOException {
    QuarantineStore.add(files, record);
    return record;
  }

  private static Quarantine compared(String application, int gpu, Duration term) {
    Quarantine record = record(QUARANTINE, application, gpu, term);
    record.onSuspicion = true;
    return record;
  }

  private static Quarantine shifted(Quarantine record, Duration skew) {
    record.time = record.from().plus(skew).toString();
    record.until = record.end().plus(skew).toString();
    return record;
  }

  @Test
  void manyWriteAtOnceAndOtherUsersCanWriteAfterThem() throws IOException {
    Files.setPosixFilePermissions(directory, PosixFilePermissions.fromString("rwxrwxrwx"));
    IntStream.range(0, 40)
        .parallel()
        .forEach(
            i ->
                assertThatCode(() -> add(compared("app-" + i, i % 4, ofHours(1))))
                    .doesNotThrowAnyException());

    assertThat(inForce(Duration.ZERO)).hasSize(40);
    assertThat(inForce(ofMinutes(61))).isEmpty();
    assertThat(Files.getPosixFilePermissions(directory.resolve("quarantines"))).hasSize(9);
  }

  @Test
  void aComparisonLastsNoLongerThanTheReadersTimeOutAndEvidenceHasNoEnd() throws IOException {
    add(shifted(compared("ahead", 0, ofHours(1)), ofDays(400)));
    add(compared("greedy", 1, ofDays(300)));
    add(record(QUARANTINE, "evidence", 2, null));

    assertThat(inForce(ofMinutes(59))).hasSize(3);
    assertThat(inForce(ofMinutes(61)))
        .extracting(q -> q.applicationId)
        .containsOnly("greedy", "evidence");
    assertThat(inForce(ofMinutes(121))).extracting(q -> q.applicationId).containsOnly("evidence");
    assertThat(inForce(ofDays(3650))).hasSize(1);
  }

  @Test
  void aReleaseEndsWhatItNamesWhateverTheClocksSay() throws IOException {
    Quarantine first = add(shifted(compared("first", 0, ofHours(1)), ofMinutes(30)));
    Quarantine release = shifted(record(RELEASE, "", 0, ofDays(30)), ofMinutes(-30));
    release.ends = Arrays.asList(first.id);
    Authority.write(files, release);
    add(shifted(compared("after", 0, ofHours(1)), ofMinutes(-45)));

    assertThat(inForce(Duration.ZERO)).extracting(q -> q.applicationId).containsExactly("after");
  }

  @Test
  void aFileThatIsDamagedOrHalfWrittenIsPassedOverUntilItIsWhole() throws IOException {
    add(record(QUARANTINE, "whole", 0, ofHours(1)));
    Path folder = directory.resolve("quarantines");
    String json = Json.write(record(QUARANTINE, "slow", 1, ofHours(1)));
    Files.write(folder.resolve("slow.json"), json.substring(0, 50).getBytes(UTF_8));
    Files.write(
        folder.resolve("no-end.json"), json.replaceAll("\"until\":\"", "$0x").getBytes(UTF_8));
    Files.write(folder.resolve("nulls.json"), "{\"kind\":null}".getBytes(UTF_8));
    QuarantineStore store = store();

    assertThat(store.readAll(Instant.now()).inForce(Instant.now())).hasSize(1);
    assertThat(unreadable).containsExactlyInAnyOrder("slow.json", "no-end.json", "nulls.json");

    Files.write(folder.resolve("slow.json"), json.getBytes(UTF_8));
    assertThat(store.readAll(Instant.now()).inForce(Instant.now())).hasSize(2);
  }

  @Test
  void aFileOfTheFirstReleaseIsHonouredAndReadingWritesNothing() throws IOException {
    Path file = Files.createDirectory(directory.resolve("quarantines")).resolve("released.json");
    for (String line : Files.readAllLines(Paths.get("src/test/resources/v1/event-log"))) {
      if (line.contains("GpuQuarantineEvent")) {
        Files.write(file, Json.write(Json.MAPPER.readTree(line).get("quarantine")).getBytes(UTF_8));
      }
    }
    Instant written = Instant.parse("2026-12-25T16:37:54Z");
    Files.setLastModifiedTime(file, FileTime.from(written));
    Duration then = Duration.between(Instant.now(), written);

    assertThat(inForce(then.plusMinutes(1))).hasSize(1);
    assertThat(inForce(then.plusMinutes(61))).isEmpty();
    assertThat(directory.toFile().list()).containsExactly("quarantines");
  }

  @Test
  void aDriverOpensEachFileOnceAndACheckOpensOnlyWhatItNeeds() throws IOException {
    for (int i = 0; i < 30; i++) {
      add(
          i < 10
              ? compared("app-" + i, 0, ofHours(1))
              : record(QUARANTINE, "app-" + i, i % 2, null));
    }
    QuarantineStore store = store();
    OPENED.set(0);
    for (int look = 0; look < 3; look++) {
      assertThat(store.readAll(Instant.now()).inForce(Instant.now())).hasSize(30);
    }
    assertThat(OPENED.getAndSet(0)).isEqualTo(30);

    assertThat(store().findOn("host-0"::equals, Instant.now())).isPresent();
    assertThat(store().findOn("host-2"::equals, Instant.now())).isEmpty();
    assertThat(OPENED).as("of the ten on evidence against that host").hasValueBetween(1, 10);
  }
}
