package io.gpuguard.store;

import static io.gpuguard.incident.Quarantine.QUARANTINE;
import static io.gpuguard.incident.Quarantine.RELEASE;
import static io.gpuguard.incident.Quarantine.SUSPICION;
import static io.gpuguard.incident.Samples.record;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.time.Duration.ofDays;
import static java.time.Duration.ofHours;
import static java.time.Duration.ofMinutes;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.incident.Json;
import io.gpuguard.incident.Quarantine;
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
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class FleetMemoryTest {
  private static final AtomicInteger TOUCHED = new AtomicInteger();

  /** Counts each file that is listed or opened. */
  public static final class Counting extends RawLocalFileSystem {
    @Override
    public FileStatus getFileStatus(org.apache.hadoop.fs.Path file) throws IOException {
      TOUCHED.incrementAndGet();
      return super.getFileStatus(file);
    }
  }

  @TempDir Path directory;
  private final List<String> unreadable = new ArrayList<>();
  private RecordFiles files;

  @BeforeEach
  void open() throws IOException {
    Configuration hadoop = new Configuration();
    hadoop.set("fs.file.impl", Counting.class.getName());
    hadoop.set("fs.file.impl.disable.cache", "true");
    files = new RecordFiles(directory.toString(), hadoop);
  }

  private List<Quarantine> inForce(Duration later) throws IOException {
    Instant now = Instant.now().plus(later);
    return new FleetMemory(files, file -> unreadable.add(file.getName())).look(now).inForce(now);
  }

  private Quarantine add(Quarantine record) throws IOException {
    FleetMemory.add(files, record);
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
            i -> {
              try {
                add(record(QUARANTINE, "app-" + i, i % 4, ofHours(1)));
              } catch (IOException e) {
                throw new AssertionError(e);
              }
            });
    assertThat(inForce(Duration.ZERO)).hasSize(40);
    assertThat(inForce(ofMinutes(61))).isEmpty();
    try (Stream<Path> all = Files.walk(directory)) {
      assertThat(all.filter(Files::isDirectory))
          .allSatisfy(folder -> assertThat(Files.getPosixFilePermissions(folder)).hasSize(9));
    }
  }

  @Test
  void aFolderIsOpenToAllThoughAnotherWriterHasYetToOpenItsParent() throws IOException {
    Files.setPosixFilePermissions(directory, PosixFilePermissions.fromString("rwxrwxrwx"));
    Path halfMade = Files.createDirectory(directory.resolve("fleet"));
    Files.setPosixFilePermissions(halfMade, PosixFilePermissions.fromString("rwxr-xr-x"));
    add(record(QUARANTINE, "second", 0, ofHours(1)));
    try (Stream<Path> days = Files.list(halfMade)) {
      assertThat(days)
          .singleElement()
          .satisfies(day -> assertThat(Files.getPosixFilePermissions(day)).hasSize(9));
    }
  }

  @Test
  void aTermIsCappedAndAClockThatIsAheadDoesNotLengthenIt() throws IOException {
    add(shifted(record(QUARANTINE, "ahead", 0, ofHours(1)), ofDays(400)));
    add(record(QUARANTINE, "greedy", 1, ofDays(3650)));
    assertThat(inForce(ofMinutes(59))).hasSize(2);
    assertThat(inForce(ofMinutes(61))).extracting(q -> q.applicationId).containsExactly("greedy");
    assertThat(inForce(ofDays(30).plusMinutes(1))).isEmpty();
  }

  @Test
  void aReleaseEndsWhatItNamesWhateverTheClocksSay() throws IOException {
    Quarantine first = add(shifted(record(QUARANTINE, "first", 0, ofHours(1)), ofMinutes(30)));
    Quarantine release = shifted(record(RELEASE, "", 0, ofDays(30)), ofMinutes(-30));
    release.ends = Arrays.asList(first.id);
    add(release);
    add(shifted(record(QUARANTINE, "after", 0, ofHours(1)), ofMinutes(-45)));
    assertThat(inForce(Duration.ZERO)).extracting(q -> q.applicationId).containsExactly("after");
  }

  @Test
  void suspicionsThatStandOutWithinATermAddUpForAWholeTerm() throws IOException {
    add(shifted(suspicion("too-old", 0, ofHours(1)), ofMinutes(-70)));
    add(shifted(suspicion("a", 0, ofHours(1)), ofMinutes(-5)));
    add(suspicion("elsewhere", 1, ofHours(1)));
    add(suspicion("b", 0, ofHours(1)));
    add(suspicion("c", 0, ofHours(1)));
    assertThat(inForce(Duration.ZERO)).isEmpty();
    add(suspicion("d", 0, ofHours(1)));
    assertThat(inForce(ofMinutes(58)))
        .extracting(q -> q.gpu.uuid + ": " + q.reason)
        .containsExactly("GPU-0: 4 incidents whose work then succeeded on other GPUs, in a, b, c.");
    assertThat(inForce(ofMinutes(61))).isEmpty();
  }

  /** Of a GPU on which no task has succeeded. */
  private static Quarantine suspicion(String application, int gpu, Duration term) {
    Quarantine suspicion = record(SUSPICION, application, gpu, term);
    suspicion.tries = 1L;
    suspicion.succeededElsewhere = 20L;
    return suspicion;
  }

  @Test
  void suspicionsThatHaveRunOutStillHoldUpTheQuarantineThatTheyAddedUpTo() throws IOException {
    for (String application : Arrays.asList("a", "b", "c")) {
      add(shifted(suspicion(application, 0, ofDays(10)), ofDays(-9)));
    }
    add(suspicion("d", 0, ofDays(10)));
    assertThat(inForce(ofDays(9))).hasSize(1);
    assertThat(inForce(ofDays(11))).isEmpty();
  }

  @Test
  void aFileThatIsDamagedOrHalfWrittenIsPassedOverUntilItIsWhole() throws IOException {
    add(record(QUARANTINE, "whole", 0, ofHours(1)));
    Path day = directory.resolve("fleet").toFile().listFiles()[0].toPath();
    String json = Json.write(record(QUARANTINE, "slow", 1, ofHours(1)));
    Files.write(day.resolve("slow.json"), json.substring(0, 50).getBytes(UTF_8));
    Files.write(day.resolve("no-end.json"), json.replaceAll("\"until\":\"", "$0x").getBytes(UTF_8));
    Files.write(day.resolve("nulls.json"), "{\"kind\":null}".getBytes(UTF_8));
    FleetMemory memory = new FleetMemory(files, file -> unreadable.add(file.getName()));
    assertThat(memory.look(Instant.now()).inForce(Instant.now())).hasSize(1);
    assertThat(unreadable).containsExactlyInAnyOrder("slow.json", "no-end.json", "nulls.json");
    Files.write(day.resolve("slow.json"), json.getBytes(UTF_8));
    assertThat(memory.look(Instant.now()).inForce(Instant.now())).hasSize(2);
  }

  @Test
  void aFileOfTheFirstReleaseIsHonoured() throws IOException {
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
    assertThat(inForce(then.plusMinutes(2))).as("from the copy").hasSize(1);
    assertThat(inForce(then.plusMinutes(61))).isEmpty();
  }

  @Test
  void lookingCostsTheSameHoweverManyOldRecordsThereAre() throws IOException {
    add(record(QUARANTINE, "current", 0, ofHours(1)));
    assertThat(costAfterAdding(100, 0)).isEqualTo(costAfterAdding(5000, 100));
  }

  private int costAfterAdding(int count, int first) throws IOException {
    Path flat = Files.createDirectories(directory.resolve("quarantines"));
    Path old = Files.createDirectories(directory.resolve("fleet/2020-01-01"));
    byte[] ended =
        Json.write(shifted(record(QUARANTINE, "old", 1, ofHours(1)), ofDays(-2))).getBytes(UTF_8);
    for (int i = first; i < first + count; i++) {
      Files.write(flat.resolve(i + ".json"), ended);
      Files.write(old.resolve(i + ".json"), ended);
    }
    // The first application in each minute lists the flat folder for the rest.
    try (Stream<Path> all = Files.walk(directory)) {
      all.filter(file -> file.toString().contains("_copied"))
          .forEach(mark -> mark.toFile().delete());
    }
    inForce(Duration.ZERO);
    TOUCHED.set(0);
    assertThat(inForce(Duration.ZERO)).hasSize(1);
    return TOUCHED.get();
  }
}
