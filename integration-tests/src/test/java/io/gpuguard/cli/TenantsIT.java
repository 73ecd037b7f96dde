package io.gpuguard.cli;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.QuarantineStore;
import io.gpuguard.record.RecordFiles;
import io.gpuguard.record.RecordFiles.Folder;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.security.PrivilegedExceptionAction;
import java.time.Duration;
import java.util.Arrays;
import java.util.UUID;
import org.apache.commons.lang3.ArrayUtils;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.security.UserGroupInformation;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The documented set-up on a real HDFS, with its own checks of who may do what. */
class TenantsIT {
  private static final UserGroupInformation OPERATOR =
      UserGroupInformation.createUserForTesting("operator-1", new String[] {"gpu-operators"});
  private static final UserGroupInformation FIRST =
      UserGroupInformation.createUserForTesting("tenant-1", new String[] {"spark-users"});
  private static final UserGroupInformation SECOND =
      UserGroupInformation.createUserForTesting("tenant-2", new String[] {"spark-users"});
  private static final String UUID = "GPU-8f6e2c1a-07b3-4d59-a1c4-5e9b3d7f2a60";

  private static MiniDFSCluster hdfs;
  private static int directories;
  private String directory;

  private interface Use {
    void of(RecordFiles files, FileSystem fs) throws IOException;
  }

  @BeforeAll
  static void start(@TempDir File temp) throws IOException {
    hdfs = new MiniDFSCluster.Builder(new Configuration(), temp).build();
  }

  @AfterAll
  static void stop() {
    hdfs.close();
  }

  @BeforeEach
  void name() {
    directory = hdfs.getURI() + "/gpu-guard-" + directories++;
  }

  private void as(UserGroupInformation user, Use use) throws Exception {
    user.doAs(
        (PrivilegedExceptionAction<Void>)
            () -> {
              try (RecordFiles files = new RecordFiles(directory, new Configuration());
                  FileSystem fs = FileSystem.newInstance(hdfs.getURI(), new Configuration())) {
                use.of(files, fs);
                return null;
              }
            });
  }

  private String command(UserGroupInformation user, int status, String... words) throws Exception {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    PrintStream out = new PrintStream(bytes, true);
    int actual =
        user.doAs(
            (PrivilegedExceptionAction<Integer>)
                () -> new QuarantineCommand(out, out).run(ArrayUtils.insert(0, words, directory)));
    assertThat(actual).as(bytes.toString()).isEqualTo(status);
    return bytes.toString();
  }

  private void init() throws Exception {
    command(UserGroupInformation.getCurrentUser(), 0, "init", "gpu-operators");
  }

  private static Quarantine record(String kind, String id) {
    Quarantine record = Quarantine.of(kind, "node-7", Gpu.of(UUID, null, null, "0"), "Xid 48.");
    record.stamp(id, kind.equals(Quarantine.RELEASE) ? Duration.ofDays(30) : null);
    return record;
  }

  private void storeAnIncident() throws Exception {
    Incident incident = new Incident();
    incident.stamp("1", "1", "node-7");
    as(FIRST, (files, fs) -> files.write(Folder.INCIDENTS, "incident", incident));
  }

  private void assertRefused(Use use) {
    assertThatThrownBy(() -> as(SECOND, use)).hasStackTraceContaining("Permission denied");
  }

  private void assertOnlyItsUserAndOperatorsReadTheIncident() throws Exception {
    Use read = (files, fs) -> fs.open(new Path(directory, "incident.json")).close();
    assertRefused(read);
    as(FIRST, read);
    as(OPERATOR, read);
  }

  @Test
  void aJobsUserCanOnlyAddRecordsOfTheirOwn() throws Exception {
    init();
    Quarantine evidence = record(Quarantine.QUARANTINE, "app-1");
    as(FIRST, (files, fs) -> QuarantineStore.add(files, evidence));
    storeAnIncident();
    command(OPERATOR, 0, "add", "node-8");

    assertOnlyItsUserAndOperatorsReadTheIncident();
    assertThat(command(SECOND, 1, "release", UUID) + command(SECOND, 1, "add", "node-9"))
        .contains("Permission denied");
    for (String path : Arrays.asList("incident.json", "quarantines", "operators")) {
      assertRefused((files, fs) -> fs.delete(new Path(directory, path), true));
      assertRefused(
          (files, fs) -> fs.rename(new Path(directory, path), new Path(directory, "moved")));
    }
    for (Folder folder : Arrays.asList(Folder.QUARANTINES, Folder.OPERATORS)) {
      assertRefused((files, fs) -> fs.delete(files.list(folder)[0].getPath(), true));
    }
    forgeARelease(evidence);
    assertThat(command(SECOND, 1, "check", "node-7")).contains("Xid 48");
    assertThat(command(SECOND, 0, "list"))
        .containsPattern("node-7 .*tenant-1")
        .containsPattern("node-8 .*operator operator-1");
    assertThat(io.gpuguard.it.harness.Commands.run("report", directory))
        .containsPattern("node-7 .* in force")
        .doesNotContain("released it");

    command(OPERATOR, 0, "release", UUID);
    command(SECOND, 0, "check", "node-7");
  }

  /** Wherever a job's user can write. */
  private void forgeARelease(Quarantine of) throws Exception {
    Quarantine release = record(Quarantine.RELEASE, "operator-forged");
    release.ends = Arrays.asList(of.id);
    release.byOperator = true;
    as(
        SECOND,
        (files, fs) -> {
          for (String folder : Arrays.asList(".", "quarantines", "trials", "fleet/9000-01-01")) {
            try (OutputStream out =
                fs.create(new Path(directory, folder + "/" + release.id + ".json"))) {
              out.write(Json.write(release).getBytes(UTF_8));
            }
          }
        });
  }

  @Test
  void aRecordThatClaimsToBeAnOperatorsShowsWhoWroteIt() throws Exception {
    init();
    Quarantine forged = record(Quarantine.QUARANTINE, "operator-forged");
    forged.user = "operator-1";
    forged.writtenBy = "operator-1";
    forged.byOperator = true;
    as(SECOND, (files, fs) -> QuarantineStore.add(files, forged));

    assertThat(command(OPERATOR, 0, "list")).contains("tenant-2").doesNotContain("operator");
  }

  @Test
  void initUpgradesADirectoryOfTheEarlierSetUp() throws Exception {
    FileSystem superuser = hdfs.getFileSystem();
    superuser.mkdirs(new Path(directory));
    superuser.setOwner(new Path(directory), null, "spark-users");
    superuser.setPermission(new Path(directory), new FsPermission((short) 0770));
    Quarantine evidence = record(Quarantine.QUARANTINE, "app-1");
    as(FIRST, (files, fs) -> QuarantineStore.add(files, evidence));
    storeAnIncident();
    superuser.setPermission(new Path(directory, "incident.json"), new FsPermission((short) 0640));
    forgeARelease(evidence);
    command(SECOND, 0, "check", "node-7");

    init();

    assertOnlyItsUserAndOperatorsReadTheIncident();
    Path evidenceFile =
        superuser.globStatus(new Path(directory, "quarantines/*@evidence@*"))[0].getPath();
    assertRefused((files, fs) -> fs.delete(evidenceFile, true));
    assertThat(command(SECOND, 0, "list"))
        .as("a release that counted still does")
        .contains("No GPU");
    command(SECOND, 1, "add", "node-9");
  }
}
