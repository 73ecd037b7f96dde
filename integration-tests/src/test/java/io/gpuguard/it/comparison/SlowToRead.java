package io.gpuguard.it.comparison;

import io.gpuguard.it.remote.Faults;
import org.apache.spark.Partition;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;

/** Works for a while before it opens its parent, as an operator does that first takes the GPU. */
final class SlowToRead extends RDD<Long> {
  private static final long serialVersionUID = 1;

  private final RDD<Long> parent;
  private final Gpus gpu;

  SlowToRead(JavaRDD<Long> parent, Gpus gpu) {
    super(parent.rdd(), parent.classTag());
    this.parent = parent.rdd();
    this.gpu = gpu;
  }

  @Override
  public scala.collection.Iterator<Long> compute(Partition partition, TaskContext task) {
    try {
      for (int step = 0; step < 10; step++) {
        gpu.compute(100L * partition.index() + 10 * step);
        Faults.workFor(32);
      }
    } catch (Exception e) {
      throw new IllegalStateException(e);
    }
    return parent.iterator(partition, task);
  }

  @Override
  public Partition[] getPartitions() {
    return parent.partitions();
  }
}
