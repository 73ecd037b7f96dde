package io.gpuguard.it.comparison;

import io.gpuguard.it.harness.Cluster;

/** Something that runs on stock Spark and with the plugin. */
interface Case {
  boolean hasAFault();

  /** Its row in the table of results. */
  String condition();

  Outcome run(Cluster cluster, Workloads workloads) throws Exception;

  boolean isFine(Outcome stock, Outcome guarded);
}
