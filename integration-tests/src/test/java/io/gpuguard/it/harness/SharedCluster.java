package io.gpuguard.it.harness;

import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeEach;

/** For a class whose tests take turns on one cluster, which its own BeforeAll starts. */
public abstract class SharedCluster {
  public static Cluster cluster;

  @AfterAll
  public static void stop() {
    cluster.close();
  }

  @BeforeEach
  public void forgetEarlierTests() throws Exception {
    cluster.settle();
    cluster.seen.incidents.clear();
    cluster.seen.drains.clear();
    cluster.seen.charged.set(0);
    cluster.seen.fetchFailures.set(0);
  }
}
