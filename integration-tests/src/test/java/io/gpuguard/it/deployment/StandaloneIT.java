package io.gpuguard.it.deployment;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Standalone;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import org.apache.spark.TaskContext;
import org.junit.jupiter.api.Test;

class StandaloneIT {
  /** Spark speculates only on another host, so this needs real workers. */
  @Test
  void aSpeculativeCopyMeetsTheFault() throws Exception {
    Cluster configured =
        new Cluster(2, 1)
            .set("spark.speculation", true)
            .set("spark.speculation.quantile", 0.5)
            .set("spark.task.maxFailures", 1)
            .set("maxIncidentsPerPartition", 4);
    try (Standalone standalone = new Standalone(System.getenv("SPARK_HOME"), configured.directory);
        Cluster cluster = configured.set("spark.master", standalone.url).start()) {
      Marks marks = cluster.marks();
      cluster.run(
          2,
          i -> {
            if (i == 1 && TaskContext.get().attemptNumber() == 0) {
              marks.await("fault");
            } else if (i == 1 && marks.set("fault")) {
              Faults.killAndFail();
            }
          });
      assertThat(cluster.assertOneCleanHalt().at("/tasks/0/attempt").asInt()).isOne();
    }
  }
}
