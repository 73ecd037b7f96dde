package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.spark.SparkContext;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import org.apache.spark.scheduler.dynalloc.ExecutorMonitor;
import scala.Tuple2;
import scala.collection.immutable.$colon$colon;
import scala.collection.immutable.List$;

/**
 * Asks for one more executor for each that is parked or draining, where the cluster manager takes a
 * total.
 */
public final class Substitutes {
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

  /**
   * A substitute can land on a bad GPU too. Beyond this many, ask for no more substitutes than the
   * application has asked for executors.
   */
  private static final int ALWAYS_ALLOWED = 4;

  private final SparkContext spark;
  private boolean anyWereIdle;
  private final Map<Integer, Integer> added = new HashMap<>();

  public Substitutes(SparkContext spark) {
    this.spark = spark;
  }

  /** Asks for one more executor for each of these. Blocks until the cluster manager answers. */
  public void substituteFor(Set<String> idle) throws ReflectiveOperationException {
    if (anyWereIdle || !idle.isEmpty()) {
      hide(idle);
      if (adjustTotals(
          idle.stream()
              .collect(
                  Collectors.groupingBy(
                      backend()::getExecutorResourceProfileId, Collectors.counting())))) {
        // Sends the totals as they stand.
        backend().requestExecutors(0);
      }
    }
    anyWereIdle = !idle.isEmpty();
  }

  /** Keeps dynamic allocation from counting these executors as capacity, and from reaping them. */
  private void hide(Collection<String> executorIds) throws ReflectiveOperationException {
    if (spark.executorAllocationManager().isDefined()) {
      Object monitor = spark.executorAllocationManager().get().executorMonitor();
      for (String id : executorIds) {
        HIDE.invoke(monitor, new $colon$colon<>(id, List$.MODULE$.<String>empty()));
      }
    }
  }

  /** Under Spark's own lock, so that no request of the application's is lost. */
  @SuppressWarnings("unchecked")
  private boolean adjustTotals(Map<Integer, Long> idleByProfile)
      throws ReflectiveOperationException {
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
        int more =
            (int)
                Math.min(idleByProfile.getOrDefault(profile, 0L), Math.max(ALWAYS_ALLOWED, wanted));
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
