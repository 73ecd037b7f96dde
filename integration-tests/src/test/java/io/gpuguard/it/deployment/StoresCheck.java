package io.gpuguard.it.deployment;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Observer;
import io.gpuguard.it.harness.ShuffleJob;
import io.gpuguard.it.harness.Standalone;
import io.gpuguard.record.Authority;
import io.gpuguard.record.Json;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.QuarantineStore;
import io.gpuguard.record.RecordFiles;
import java.io.IOException;
import java.net.Socket;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The incident directory on a real HDFS and a real S3 server, both on loopback. */
class StoresCheck {
  @TempDir Path directory;

  private static Cluster application(String store) throws IOException {
    return Cluster.withGpus(2, 1)
        .withNvml()
        .draining("1h")
        .set("incidentDir", store + "/gpu-guard")
        .set("quarantine.shared", true);
  }

  @Test
  void hdfs() throws Exception {
    try (MiniDFSCluster hdfs =
            new MiniDFSCluster.Builder(new Configuration(), directory.toFile()).build();
        Cluster cluster = application(hdfs.getURI().toString()).start()) {
      useBesideTheJob(cluster, hdfs.getURI().toString());
    }
  }

  @Test
  void s3WithKeysThatTheJobSetsLate() throws Exception {
    // This server takes a folder's marker for a file, so the folders are there already.
    for (String folder : Arrays.asList("quarantines", "operators")) {
      Files.createFile(
          Files.createDirectories(directory.resolve("store/bucket/gpu-guard/" + folder))
              .resolve(".keep"));
    }
    int port = Standalone.freePort();
    ProcessBuilder command =
        new ProcessBuilder(
            System.getenv("RCLONE"),
            "serve",
            "s3",
            "--config=",
            "--addr=127.0.0.1:" + port,
            "--auth-key=test-id,test-secret",
            directory + "/store");
    Process server =
        command.redirectErrorStream(true).redirectOutput(directory.resolve("log").toFile()).start();
    try (Cluster cluster =
        application("s3a://bucket")
            .set("spark.hadoop.fs.s3a.endpoint", "http://127.0.0.1:" + port)
            .set("spark.hadoop.fs.s3a.path.style.access", true)
            // This server has real folders, and fails to delete the marker of one that is in use.
            .set("spark.hadoop.fs.s3a.directory.marker.retention", "keep")
            // The default chain would go on to ask a cloud's metadata service.
            .set(
                "spark.hadoop.fs.s3a.aws.credentials.provider",
                "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider")) {
      Cluster.await().ignoreExceptions().untilAsserted(() -> new Socket("127.0.0.1", port).close());
      cluster.start();
      Cluster.await().until(() -> cluster.log.text().contains("can't read the shared quarantines"));
      cluster.spark.hadoopConfiguration().set("fs.s3a.access.key", "test-id");
      cluster.spark.hadoopConfiguration().set("fs.s3a.secret.key", "test-secret");
      useBesideTheJob(cluster, "s3a://bucket");
    } finally {
      server.destroy();
    }
  }

  private static void useBesideTheJob(Cluster cluster, String store) throws Exception {
    Configuration hadoop = cluster.spark.hadoopConfiguration();
    try (FileSystem theJobs = FileSystem.get(URI.create(store), hadoop)) {
      theJobs.create(new org.apache.hadoop.fs.Path("/gpu-guard/notes")).close();
    }

    new ShuffleJob(cluster).reduceWithOneFault();
    cluster.awaitDrain("complete");
    try (RecordFiles files = new RecordFiles(store + "/gpu-guard", hadoop)) {
      Cluster.await()
          .ignoreExceptions()
          .untilAsserted(
              () ->
                  assertThat(files.list(RecordFiles.Folder.INCIDENTS))
                      .filteredOn(file -> file.getPath().getName().endsWith(".json"))
                      .singleElement()
                      .satisfies(
                          file ->
                              assertThat(
                                      Observer.parse(Json.write(files.read(file)))
                                          .at("/drain/outcome")
                                          .asText())
                                  .isEqualTo("complete")));

      Quarantine record = Quarantine.of(Quarantine.QUARANTINE, "127.0.0.1", null, "RMA 17");
      record.stamp("operator", Duration.ofHours(1));
      Authority.write(files, record);
      assertThat(
              new QuarantineStore(files, Duration.ofHours(1), file -> {})
                  .readAll(Instant.now())
                  .inForce(Instant.now()))
          .extracting(stored -> stored.writtenBy)
          .containsExactly(store.startsWith("s3a") ? null : System.getProperty("user.name"));
    }
    Cluster.await().until(() -> cluster.log.text().contains("RMA 17"));
    assertThat(cluster.log.text()).doesNotContain("can't write to");
  }
}
