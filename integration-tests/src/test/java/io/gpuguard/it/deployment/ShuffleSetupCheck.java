package io.gpuguard.it.deployment;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.ShuffleJob;
import io.gpuguard.it.harness.Standalone;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.OwnShuffleManager;
import org.apache.spark.SecurityManager;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.deploy.ExternalShuffleService;
import org.apache.spark.storage.StorageLevel;
import org.junit.jupiter.api.Test;
import scala.Option;

/** Set-ups in which a drain saves nothing. Its time-out is so long that no test could wait. */
class ShuffleSetupCheck {
  private static Cluster cluster(String setting, Object value) throws Exception {
    return new Cluster(2, 1).draining("1h").set(setting, value);
  }

  private static void assertNoDrain(Cluster setUp, String outcome) throws Exception {
    try (Cluster cluster = setUp.start()) {
      new ShuffleJob(cluster).reduceWithOneFault();
      assertThat(cluster.assertOneCleanHalt().at("/drain/outcome").asText()).isEqualTo(outcome);
    }
  }

  @Test
  void aShuffleManagerThatCannotMigrate() throws Exception {
    try (Cluster cluster =
        cluster("spark.shuffle.manager", OwnShuffleManager.class.getName()).start()) {
      new ShuffleJob(cluster).reduceWithOneFault();
      assertThat(cluster.assertOneCleanHalt().at("/drain/outcome").asText())
          .isEqualTo("cannot_migrate");

      cluster.awaitExecutors(2);
      Marks marks = cluster.marks();
      JavaRDD<Integer> cached =
          cluster
              .numbers(2)
              .map(
                  i -> {
                    boolean first = marks.set("made " + i);
                    marks.await("made " + (1 - i));
                    return first ? i : Faults.GARBAGE;
                  })
              .persist(StorageLevel.DISK_ONLY());
      cached.count();
      cluster.runOnce(Faults::killAndFail);
      cluster.awaitDrain("complete");
      assertThat(cached.collect()).as("cached blocks go all the same").containsExactly(0, 1);
    }
  }

  @Test
  void resultsThatWereNotVerified() throws Exception {
    assertNoDrain(cluster("verifyResults", false), "unverified");
  }

  @Test
  void anExternalShuffleService() throws Exception {
    Cluster cluster =
        cluster("spark.shuffle.service.enabled", true)
            .set("spark.shuffle.service.db.enabled", false)
            .set("spark.shuffle.service.port", Standalone.freePort());
    ExternalShuffleService service =
        new ExternalShuffleService(
            cluster.conf, new SecurityManager(cluster.conf, Option.empty(), null));
    service.start();
    try {
      assertNoDrain(cluster, "shuffle_service");
    } finally {
      service.stop();
    }
  }

  @Test
  void noPeer() throws Exception {
    try (Cluster cluster = new Cluster(1, 1).draining("1h").start()) {
      JavaRDD<Integer> cached = cluster.numbers(1).persist(StorageLevel.DISK_ONLY());
      cached.count();
      cluster.runOnce(Faults::killAndFail);
      assertThat(cluster.assertOneCleanHalt().at("/drain/outcome").asText()).isEqualTo("no_peer");
      assertThat(cached.collect()).containsExactly(0);
    }
  }

  @Test
  void aPeerThatIsFull() throws Exception {
    try (Cluster cluster =
        cluster("spark.storage.decommission.shuffleBlocks.maxDiskSize", 1).start()) {
      ShuffleJob job = new ShuffleJob(cluster);
      job.reduceWithOneFault();
      cluster.assertOneCleanHalt();
      assertThat(cluster.awaitDrain("refused").get("mapOutputsSaved").asInt()).isZero();
      assertThat(job.ranAMapAgain()).isTrue();
    }
  }
}
