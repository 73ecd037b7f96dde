package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Saboteur;
import java.io.ObjectInputStream;
import java.io.Serializable;
import java.util.Arrays;
import java.util.concurrent.Future;
import org.apache.spark.TaskContext;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** What must not wait for a suspect, and that nothing waits for ever. */
class AdmissionIT {
  @Test
  @Tag("slow")
  void aSuspectThatCannotBeAloneHoldsUpNoBarrierOrKilledTaskAndRunsAtTheLimit() throws Exception {
    try (Cluster cluster = new Cluster(1, 4).set("isolation.maxWait", "15s").start()) {
      Marks marks = cluster.marks();
      // Its first two attempts fault. Its third comes after a task that, like a receiver, stays.
      Future<?> suspect =
          cluster
              .spark
              .parallelize(Arrays.asList(new LateThirdTime(marks)), 1)
              .foreachAsync(
                  late -> {
                    if (TaskContext.get().attemptNumber() < 2) {
                      Faults.killAndFail();
                    }
                    marks.set("suspect ran");
                  });
      Cluster.await().until(() -> cluster.seen.incidents.size() == 2);
      Future<?> receiver =
          cluster
              .numbers(1)
              .foreachAsync(
                  i -> {
                    marks.set("receiving");
                    marks.await("suspect ran");
                  });
      Cluster.await()
          .ignoreExceptions()
          .until(() -> cluster.stderr("2").contains("partition 0 alone"));

      Future<?> killed = cluster.numbers(1).foreachAsync(i -> marks.set("killed task ran"));
      Cluster.await().until(() -> cluster.stderr("2").contains("Running task 0.0 in stage 2.0"));
      killed.cancel(false);
      // It needs the killed task's slot.
      assertThat(cluster.barrier(2, Faults::useGpu).count()).isEqualTo(2);
      assertThat(marks.isSet("suspect ran")).isFalse();
      assertThat(marks.isSet("killed task ran")).isFalse();
      suspect.get();
      receiver.get();
    }
  }

  private static final class LateThirdTime implements Serializable {
    private final Marks marks;

    LateThirdTime(Marks marks) {
      this.marks = marks;
    }

    private void readObject(ObjectInputStream in) throws Exception {
      in.defaultReadObject();
      if (Saboteur.executor != null && Saboteur.executor.executorID().equals("2")) {
        marks.await("receiving");
      }
    }
  }
}
