package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.function.IntBinaryOperator;
import org.apache.spark.SparkContext;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import org.apache.spark.scheduler.dynalloc.ExecutorMonitor;
import scala.Tuple2;
import scala.collection.immutable.$colon$colon;
import scala.collection.immutable.List$;

/** Adds to the number of executors that the application has asked its cluster manager for. */
public final class AllocationInternals {
  /**
   * A locality hint for a profile that doesn't exist. Whoever sets a new total replaces the hints,
   * so while this one is there, the total still includes what was added here.
   */
  private static final Integer MARK = ResourceProfile.UNKNOWN_RESOURCE_PROFILE_ID();

  private static final Method HIDE =
      Reflect.method(ExecutorMonitor.class, "executorsDecommissioned");
  private static final Field TOTALS =
      Reflect.declared(
          CoarseGrainedSchedulerBackend.class, "requestedTotalExecutorsPerResourceProfile");

  private final SparkContext spark;
  private final Map<Integer, Integer> added = new HashMap<>();

  public AllocationInternals(SparkContext spark) {
    this.spark = spark;
  }

  /** Keeps dynamic allocation from counting these executors as capacity, and from reaping them. */
  public void hide(Collection<String> executorIds) throws ReflectiveOperationException {
    if (spark.executorAllocationManager().isDefined()) {
      Object monitor = spark.executorAllocationManager().get().executorMonitor();
      for (String id : executorIds) {
        HIDE.invoke(monitor, new $colon$colon<>(id, List$.MODULE$.<String>empty()));
      }
    }
  }

  public Map<Integer, Integer> countByProfile(Collection<String> executorIds) {
    Map<Integer, Integer> counts = new HashMap<>();
    executorIds.forEach(
        id -> counts.merge(backend().getExecutorResourceProfileId(id), 1, Integer::sum));
    return counts;
  }

  /**
   * Blocks until the cluster manager answers.
   *
   * @param extra from a profile and the application's own total for it, how many to add
   */
  public void requestExtra(IntBinaryOperator extra) throws ReflectiveOperationException {
    if (adjustTotals(extra)) {
      // Sends the totals as they stand.
      backend().requestExecutors(0);
    }
  }

  /** Under Spark's own lock, so that no request of the application's is lost. */
  @SuppressWarnings("unchecked")
  private boolean adjustTotals(IntBinaryOperator extra) throws ReflectiveOperationException {
    CoarseGrainedSchedulerBackend backend = backend();
    synchronized (backend) {
      scala.collection.mutable.HashMap<ResourceProfile, Integer> totals =
          (scala.collection.mutable.HashMap<ResourceProfile, Integer>) TOTALS.get(backend);
      if (totals.isEmpty() && (spark.master().equals("yarn") || spark.master().startsWith("k8s"))) {
        totals.update(
            spark.resourceProfileManager().defaultResourceProfile(),
            spark.getConf().getInt("spark.executor.instances", 2));
      }
      Object hints = backend.numLocalityAwareTasksPerResourceProfileId();
      if (!((scala.collection.Map<Object, Object>) hints).contains(MARK)) {
        added.clear();
        // By reflection, because its return type differs between Scala versions.
        Method updated =
            scala.collection.immutable.Map.class.getMethod("updated", Object.class, Object.class);
        backend.numLocalityAwareTasksPerResourceProfileId_$eq(
            (scala.collection.immutable.Map<Object, Object>) updated.invoke(hints, MARK, 0));
      }
      boolean changed = false;
      for (Tuple2<ResourceProfile, Integer> total :
          Reflect.<Tuple2<ResourceProfile, Integer>>list(totals)) {
        int profile = total._1().id();
        int wanted = Math.max(0, total._2() - added.getOrDefault(profile, 0));
        int more = extra.applyAsInt(profile, wanted);
        added.put(profile, more);
        totals.update(total._1(), wanted + more);
        changed |= wanted + more != total._2();
      }
      return changed;
    }
  }

  private CoarseGrainedSchedulerBackend backend() {
    return (CoarseGrainedSchedulerBackend) spark.schedulerBackend();
  }
}
