package io.gpuguard.driver;

import io.gpuguard.config.Settings;
import io.gpuguard.drain.Drains;
import io.gpuguard.policy.Policy;
import io.gpuguard.spark.ExecutorControl;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.ListenerBus;
import io.gpuguard.spark.UnacceptedJobs;
import io.gpuguard.stall.Stalls;
import io.gpuguard.support.Threads;
import java.util.Objects;
import org.apache.spark.SparkContext;
import org.apache.spark.api.plugin.PluginContext;
import org.jspecify.annotations.Nullable;

/** What the driver's parts share. Making it starts nothing: {@link DriverGuard} does that. */
final class ThisDriver {
  final SparkContext spark;
  final PluginContext context;
  final Settings settings;
  final Features features;
  final SparkLimits limits;
  final ListenerBus bus;
  final ExecutorControl executors;
  final EventQueue queue = new EventQueue();

  // The rest is the driver's state, which only the queue's thread may use.
  final Records records;
  final SparkScheduler scheduler = new SparkScheduler(this);
  final SparkActions actions;
  final Policy policy;
  final Incidents incidents;
  final LaunchedTasks tasks = new LaunchedTasks();
  final Drains drains;
  final BarrierRetries barriers = new BarrierRetries(this);
  final LimitAdjustments limitAdjustments = new LimitAdjustments(this);
  final Stalls stalls;
  final BadRows badRows;
  final HostsWithoutAGpu hosts;
  final Aftermaths aftermaths;
  final UnreportedExits exits;
  final DisabledFeatures disabled;
  final ExecutorWarnings warnings;
  private final @Nullable UnacceptedJobs unacceptedJobs;

  ThisDriver(
      SparkContext spark,
      PluginContext context,
      Settings settings,
      Features features,
      SparkLimits limits) {
    this.spark = spark;
    this.context = context;
    this.settings = settings;
    this.features = features;
    this.limits = limits;
    bus = new ListenerBus(spark, features);
    executors = new ExecutorControl(spark, features);
    records =
        new Records(
            settings.incidentDir, spark.hadoopConfiguration(), bus, context.metricRegistry());
    unacceptedJobs = features.get(Feature.BARRIER_WAITS, () -> new UnacceptedJobs(spark));
    actions = new SparkActions(this);
    policy = new Policy(settings, scheduler, actions);
    incidents = new Incidents(this);
    drains = new Drains(settings.drainTimeout, spark, features, records::addDrain);
    stalls = new Stalls(settings, tasks::countInSameStageAttempt, records::warn);
    badRows = new BadRows(records::warn);
    hosts = new HostsWithoutAGpu(records::warn);
    aftermaths = new Aftermaths(records);
    exits = new UnreportedExits(incidents::blank, incidents::sendCrash);
    disabled = new DisabledFeatures(settings, features);
    warnings = new ExecutorWarnings(disabled, records::warn);
  }

  /**
   * Only for work that runs under {@link Feature#BARRIER_WAITS}, which is off if this is missing.
   */
  UnacceptedJobs unacceptedJobs() {
    return Objects.requireNonNull(unacceptedJobs);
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
