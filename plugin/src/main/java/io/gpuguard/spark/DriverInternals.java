package io.gpuguard.spark;


import io.gpuguard.support.Optionally;
import java.lang.reflect.Method;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.ExecutorAllocationManager;
import org.apache.spark.SparkContext;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.scheduler.ExecutorDecommissionInfo;
import org.apache.spark.scheduler.ExecutorExited;
import org.apache.spark.scheduler.JobFailed;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.cluster.CoarseGrainedClusterMessages.RemoveExecutor;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import org.jspecify.annotations.Nullable;
import scala.Option;
import scala.Tuple2;
import scala.collection.Iterator;
import scala.collection.immutable.$colon$colon;
import scala.collection.immutable.List$;
import scala.collection.immutable.Map$;

/** What the driver needs from Spark's private API. Each call that fails says so once. */
public final class DriverInternals {
  private final SparkContext spark;
  private final Optionally removal =
      new Optionally(
          "can't remove executors on this Spark. A halt is a plain exit, and Spark charges its tasks");
  private final Optionally posting = new Optionally("can't post events on this Spark");
  private final Optionally parking =
      new Optionally(
          "can't park a running executor on this Spark. New executors on a bad GPU are still parked");
  private final Optionally allocating =
      new Optionally("can't ask this Spark for substitutes for parked executors");

  public DriverInternals(SparkContext spark) {
    this.spark = spark;
  }

  /** By reflection, because Seq is another type in each Scala version. */
  public static Set<Integer> stageIds(SparkListenerJobStart event) {
    try {
      Object ids = SparkListenerJobStart.class.getMethod("stageIds").invoke(event);
      Set<Integer> stages = new HashSet<>();
      forEach(ids, (Integer id) -> stages.add(id));
      return stages;
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("SparkListenerJobStart has no stageIds", e);
    }
  }

  /** The message of a job's failure, or null if it succeeded. */
  public static @Nullable String failure(SparkListenerJobEnd event) {
    return event.jobResult() instanceof JobFailed
        ? String.valueOf(((JobFailed) event.jobResult()).exception().getMessage())
        : null;
  }

  /** An executor can be found sick before the context has learned its own id. */
  public String applicationId() {
    return spark.taskScheduler().applicationId();
  }

  /** Removes an executor as "not caused by the application", so that no task is charged. */
  public void remove(String executorId, int exitCode, String reason) {
    removal.run(
        () ->
            backend()
                .driverEndpoint()
                .send(
                    new RemoveExecutor(
                        executorId, new ExecutorExited(exitCode, false, withoutMarkup(reason)))));
  }

  /** On a queue of its own if it can, where a user's slow listener can't delay or drop events. */
  public void listen(SparkListener listener) {
    if (!new Optionally("shares a listener queue on this Spark")
        .run(() -> spark.listenerBus().addToQueue(listener, "gpuGuard"))) {
      spark.addSparkListener(listener);
    }
  }

  public void post(SparkListenerEvent event) {
    posting.run(() -> spark.listenerBus().post(event));
  }

  /** Offers an executor no more tasks. It isn't told, so it stays alive and keeps its GPU. */
  public void park(String executorId, String reason) {
    parking.run(
        () ->
            backend()
                .decommissionExecutor(
                    executorId,
                    new ExecutorDecommissionInfo(withoutMarkup(reason), Option.empty()),
                    false,
                    true));
  }

  /** Keeps dynamic allocation from counting parked executors as capacity, and from reaping them. */
  public void hideFromAllocation(Collection<String> parked) {
    allocating.run(
        () -> {
          if (spark.executorAllocationManager().isDefined()) {
            Object monitor = spark.executorAllocationManager().get().executorMonitor();
            for (Method method : monitor.getClass().getMethods()) {
              // By name, because Seq is another type in each Scala version.
              if (method.getName().equals("executorsDecommissioned")) {
                for (String id : parked) {
                  method.invoke(monitor, new $colon$colon<>(id, List$.MODULE$.<String>empty()));
                }
              }
            }
          }
        });
  }

  /** How many executors the application wants of each resource profile. Empty if it can't ask. */
  public Map<Integer, Integer> wantedExecutors() {
    Map<Integer, Integer> wanted = new HashMap<>();
    allocating.run(
        () -> {
          if (spark.executorAllocationManager().isDefined()) {
            ExecutorAllocationManager manager = spark.executorAllocationManager().get();
            synchronized (manager) {
              forEach(
                  manager.numExecutorsTargetPerResourceProfileId(),
                  (Tuple2<?, ?> target) ->
                      wanted.put((Integer) target._1(), (Integer) target._2()));
            }
          } else if (spark.master().equals("yarn") || spark.master().startsWith("k8s")) {
            wanted.put(
                ResourceProfile.DEFAULT_RESOURCE_PROFILE_ID(),
                spark.getConf().getInt("spark.executor.instances", 2));
          }
        });
    return wanted;
  }

  public Map<Integer, Integer> countByProfile(Collection<String> executorIds) {
    Map<Integer, Integer> counts = new HashMap<>();
    allocating.run(
        () ->
            executorIds.forEach(
                id -> counts.merge(backend().getExecutorResourceProfileId(id), 1, Integer::sum)));
    return counts;
  }

  /** Takes a total for every profile, and blocks until the cluster manager answers. */
  @SuppressWarnings("unchecked")
  public void requestExecutors(Map<Integer, Integer> totals) {
    allocating.run(
        () -> {
          // By reflection, because its return type differs between Scala versions.
          Method updated =
              scala.collection.immutable.Map.class.getMethod("updated", Object.class, Object.class);
          Object request = Map$.MODULE$.empty();
          for (Map.Entry<Integer, Integer> total : totals.entrySet()) {
            request = updated.invoke(request, total.getKey(), total.getValue());
          }
          backend()
              .requestTotalExecutors(
                  (scala.collection.immutable.Map<Object, Object>) request,
                  Map$.MODULE$.empty(),
                  Map$.MODULE$.empty());
        });
  }

  @SuppressWarnings("unchecked")
  private static <T> void forEach(Object scalaCollection, Consumer<T> action) {
    for (Iterator<T> all = ((scala.collection.Iterable<T>) scalaCollection).iterator();
        all.hasNext(); ) {
      action.accept(all.next());
    }
  }

  /** The Spark UI's timeline puts an executor's loss reason into its page unescaped. */
  private static String withoutMarkup(String reason) {
    return StringUtils.replaceChars(reason, "<>\"&", "[]'+");
  }

  private CoarseGrainedSchedulerBackend backend() {
    return (CoarseGrainedSchedulerBackend) spark.schedulerBackend();
  }
}
