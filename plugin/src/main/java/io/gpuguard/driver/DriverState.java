package io.gpuguard.driver;

import com.codahale.metrics.MetricRegistry;
import io.gpuguard.config.Redactor;
import io.gpuguard.config.Settings;
import io.gpuguard.drain.Drains;
import io.gpuguard.policy.ExecutorState;
import io.gpuguard.policy.Policy;
import io.gpuguard.policy.Scheduler;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Text;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.ListenerBus;
import io.gpuguard.stall.Stalls;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Latest;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.apache.spark.SparkContext;
import org.apache.spark.api.plugin.PluginContext;

/**
 * Holds and connects the parts of the driver's state. Only the thread of the {@link EventQueue} may
 * use them.
 */
final class DriverState {

  final ListenerBus bus;
  final Records records;
  final Policy policy;
  final LaunchedTasks tasks = new LaunchedTasks();
  final Drains drains;
  final BarrierRetries barriers;
  final Stalls stalls;
  final BadRows badRows;
  final HostsWithoutAGpu hosts;
  final Aftermaths aftermaths;
  final UnreportedExits exits;
  final LimitAdjustments limitAdjustments;
  final DisabledFeatures disabled;
  final ExecutorWarnings warnings;

  /**
   * By executor id, the incidents of crashes that have been sent to Spark's RPC inbox and have not
   * come back yet.
   */
  final Map<String, Incident> crashesInTransit = Latest.map(1000);

  private final SparkActions actions;
  private final Scheduler scheduler;
  private final BestEffort reporting = new BestEffort("could not record an executor's crash");

  DriverState(
      SparkContext spark,
      PluginContext context,
      Settings settings,
      Features features,
      SparkLimits limits) {
    MetricRegistry metrics = context.metricRegistry();
    bus = new ListenerBus(spark, features);
    records = new Records(settings.incidentDir, spark.hadoopConfiguration(), bus, metrics);
    drains = new Drains(settings.drainTimeout, spark, features, records::addDrain);
    barriers = new BarrierRetries(spark, settings, features, records::warn);
    stalls = new Stalls(settings, tasks::countInSameStageAttempt, records::warn);
    badRows = new BadRows(records::warn);
    hosts = new HostsWithoutAGpu(records::warn);
    BarrierWaits waits = new BarrierWaits(spark, features, records::warn);
    scheduler = new SparkScheduler(spark, features, barriers, waits);
    actions = new SparkActions(spark, features, bus, records, waits, metrics);
    policy = new Policy(settings, scheduler, actions);
    limitAdjustments =
        new LimitAdjustments(limits, spark, features, policy::haltsInOldestJob, records::warn);
    aftermaths = new Aftermaths(records);
    disabled = new DisabledFeatures(settings, features);
    warnings = new ExecutorWarnings(disabled, records::warn);
    Supplier<Incident> blank =
        () -> {
          Incident incident = new Incident();
          incident.applicationId = Text.line(bus.applicationId(), 128);
          incident.applicationName = new Redactor(spark.getConf()).line(spark.appName(), 256);
          return incident;
        };
    // The incident goes through Spark's RPC inbox, so that an executor's own report of the same
    // death comes first if it is already there.
    exits =
        new UnreportedExits(
            blank,
            incident -> {
              crashesInTransit.put(incident.executorId, incident);
              reporting.run(() -> context.send(incident));
            });
  }

  /**
   * What the timer runs. Each is an event of its own, so an exception in one does not keep the
   * others from running.
   */
  List<Runnable> timedWork() {
    return new ArrayList<>(
        Arrays.asList(
            () -> policy.tick(Threads.now()),
            actions::tick,
            drains::tick,
            limitAdjustments::tick,
            records::tick,
            () ->
                barriers
                    .tick(
                        scheduler,
                        () -> !executorIds(how -> how != ExecutorState.WORKING).isEmpty(),
                        Threads.now())
                    .forEach(this::jobFailed)));
  }

  Set<String> executorIds(Predicate<ExecutorState> which) {
    return policy.executors(which).stream()
        .map(status -> status.executorId)
        .collect(Collectors.toCollection(HashSet::new));
  }

  void jobFailed(int job) {
    aftermaths.jobEnded(job, false);
    String incident = policy.jobEnded(job, Threads.now());
    if (incident != null) {
      records.warn(
          "Job " + job + " failed after GPU incident " + incident + ". The two may be unrelated.");
    }
  }
}
