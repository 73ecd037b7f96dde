package io.gpuguard.spark;

import org.apache.spark.SparkEnv;
import org.apache.spark.scheduler.OutputCommitCoordinator;
import scala.Option;

/**
 * Puts a check before the request with which Hadoop's writers and DataSource V2 ask the driver
 * whether a task may commit.
 */
public final class CommitRequests {
  private CommitRequests() {}

  public static void precede(Runnable check) {
    OutputCommitCoordinator coordinator = SparkEnv.get().outputCommitCoordinator();
    coordinator.coordinatorRef_$eq(
        Option.apply(CheckedEndpoint.after(check, coordinator.coordinatorRef().get())));
  }
}
