package io.gpuguard.driver;

import com.codahale.metrics.MetricRegistry;
import io.gpuguard.config.Settings;
import io.gpuguard.driver.drain.Drains;
import io.gpuguard.driver.fleet.FleetWatch;
import io.gpuguard.driver.fleet.SharedQuarantines;
import io.gpuguard.driver.limits.Allowances;
import io.gpuguard.driver.limits.SparkLimits;
import io.gpuguard.driver.policy.Policy;
import io.gpuguard.driver.policy.Scheduler;
import io.gpuguard.driver.policy.Treatment;
import io.gpuguard.driver.record.Announcer;
import io.gpuguard.driver.record.Gauges;
import io.gpuguard.driver.record.Protection;
import io.gpuguard.driver.record.Records;
import io.gpuguard.driver.record.StatusNews;
import io.gpuguard.driver.record.Trial;
import io.gpuguard.driver.stall.Stalls;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.protocol.ChildFault;
import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.GpuWorksAgain;
import io.gpuguard.protocol.Heard;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.protocol.MissingCheckpoint;
import io.gpuguard.protocol.StillTasks;
import io.gpuguard.protocol.Suspect;
import io.gpuguard.protocol.TaskFailure;
import io.gpuguard.spark.Bus;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.io.Serializable;
import java.util.Collections;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.math.NumberUtils;
import org.apache.hadoop.util.ShutdownHookManager;
import org.apache.spark.SparkContext;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.scheduler.SparkListener;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Puts the driver's parts together, and answers the executors. */
final class DriverGuard {
  private static final Logger LOG = LoggerFactory.getLogger(DriverGuard.class);
  private static final long TICK_MILLIS = 500;

  /** After Spark's hooks, of priority 40, and before Hadoop closes its file systems, at 10. */
  private static final int LAST_SHUTDOWN_HOOK = 20;

  private final SparkContext spark;
  private final PluginContext context;
  private final Settings settings;
  private final Features features;
  private final Announcer announcer;
  private final Records records;
  private final Policy policy;
  private final SparkActions actions;
  private final Drains drains;
  private final Allowances allowances;
  private final String postscript;
  private final CountDownLatch stopped = new CountDownLatch(1);
  private final Runnable atExit = this::stop;
  private final Incidents incidents;
  private final StatusNews news;
  private final Trial trial;
  private final Protection protection;
  private final boolean asksForAGpu;
  private final BarrierRetries barriers;
  private final Stalls stalls;
  private final Scheduler scheduler;

  private final Optionally enqueuing = new Optionally("could not record an executor's crash");

  DriverGuard(
      SparkContext spark,
      PluginContext context,
      Settings settings,
      Features features,
      SparkLimits limits) {
    this.features = features;
    asksForAGpu = limits.asksForAGpu();
    MetricRegistry metrics = context.metricRegistry();
    this.context = context;
    this.spark = spark;
    this.settings = settings;
    postscript = limits.budgetReminder();
    announcer = new Announcer(spark, features);

    records = new Records(settings.incidentDir, spark.hadoopConfiguration(), announcer, metrics);
    drains = new Drains(settings.drainTimeout, spark, features, records);

    barriers = new BarrierRetries(spark, settings, features, records::warn);
    stalls = new Stalls(settings, records::warn);
    BarrierWaits waits = new BarrierWaits(spark, features, records::warn);
    scheduler = new SparkScheduler(spark, features, barriers, waits);
    actions = new SparkActions(spark, features, announcer, records, waits, metrics);
    policy = new Policy(settings, scheduler, actions);
    allowances = new Allowances(limits, spark, features, policy::haltsInOldestJob, records::warn);
    trial = new Trial(records);
    incidents =
        new Incidents(
            spark, settings, features, policy, records, drains, allowances, barriers, trial);
    protection = new Protection(settings, features);
    news = new StatusNews(protection, records::warn);
    new Gauges(metrics, () -> policy.executors(any -> true), () -> executors(Treatment::isParked))
        .register(policy::quarantinedGpus, stalls::count, protection);
  }

  void start() {
    SilentExits exits =
        new SilentExits(
            policy::lastStatus, () -> incidents.blank(announcer.applicationId()), this::enqueue);
    SchedulerEvents events =
        new SchedulerEvents(
            policy,
            barriers,
            exits,
            stalls,
            drains,
            incidents.badRows,
            settings.halts ? new SparkListener() {} : trial);
    listen(events);
    everyTick(
        "policy",
        () -> policy.tick(Threads.now()),
        actions::tick,
        drains::tick,
        allowances::tick,
        records::tick);
    everyTick(
        "barriers",
        () ->
            barriers
                .tick(
                    scheduler,
                    () -> !executors(how -> how != Treatment.WORKING).isEmpty(),
                    Threads.now())
                .forEach(events::jobFailed));
    // On a thread of its own, because the cluster manager may be slow to answer.
    Substitutes substitutes = features.get(Feature.SUBSTITUTES, () -> new Substitutes(spark));
    if (substitutes != null) {
      everyTick(
          "substitutes",
          () -> {
            Set<String> idle = executors(Treatment.PARKED::equals);
            idle.addAll(drains.executors());
            substitutes.update(idle);
          });
    }
    if (settings.obeysOperators) {
      FleetWatch watch = new FleetWatch(settings, spark.hadoopConfiguration());
      watch.start(stopped);
      everyTick("shared-quarantines", new SharedQuarantines(watch, policy, this::isOwn)::tick);
    }
    // When the cluster manager ends an application, main can exit before Spark stops its plugins.
    ShutdownHookManager.get().addShutdownHook(atExit, LAST_SHUTDOWN_HOOK);
    Threads.start("helper", this::logProtection);
  }

  private void logProtection() {
    String line = protection.line();
    // A shell shows only warnings.
    if (asksForAGpu || protection.countOff(Collections.emptyList()) > 0) {
      LOG.warn("{}", line);
    } else {
      LOG.info("{}", line);
    }
  }

  private void listen(SparkListener listener) {
    if (!features.run(Feature.EVENTS, () -> Bus.listen(spark, listener))) {
      spark.addSparkListener(listener);
    }
  }

  /** An exception in one part keeps none of the others from running. */
  private void everyTick(String name, Optionally.Work... parts) {
    Map<Optionally, Optionally.Work> guarded = new LinkedHashMap<>();
    for (Optionally.Work part : parts) {
      guarded.put(new Optionally("met an error on its " + name + " thread"), part);
    }
    Threads.repeat(
        name,
        TICK_MILLIS,
        stopped,
        () -> {
          if (spark.isStopped()) {
            stopped.countDown();
          } else {
            guarded.forEach(Optionally::run);
          }
        });
  }

  /** On YARN an earlier attempt had the same id. A record's id ends with its writer's time. */
  private boolean isOwn(Quarantine record) {
    return record.applicationId.equals(spark.applicationId())
        && NumberUtils.toLong(StringUtils.substringAfterLast(record.id, "-")) >= spark.startTime();
  }

  private Set<String> executors(Predicate<Treatment> which) {
    return policy.executors(which).stream()
        .map(status -> status.executorId)
        .collect(Collectors.toCollection(HashSet::new));
  }

  /** Behind the executors' messages, so that an executor's own report of its death comes first. */
  private void enqueue(Incident incident) {
    enqueuing.run(() -> context.send(incident));
  }

  /**
   * Null for the driver's own message, because Spark logs any answer to one that was sent one way.
   */
  @Nullable Serializable answer(Object message) {
    if (message instanceof Incident) {
      receive(new IncidentReport((Incident) message));
      return null;
    } else if (message instanceof IncidentReport) {
      return receive((IncidentReport) message);
    } else if (message instanceof ExecutorStatus) {
      return spark.isStopped() ? ExecutorStatus.Duty.WORK : status((ExecutorStatus) message);
    } else if (message instanceof Suspect.Inquiry) {
      Suspect.Inquiry inquiry = (Suspect.Inquiry) message;
      return policy.suspect(inquiry.stage, inquiry.partition);
    } else if (message instanceof TaskFailure) {
      news.taskFailed((TaskFailure) message);
      policy.taskFailed((TaskFailure) message, Threads.now());
    } else if (message instanceof GpuWorksAgain) {
      trial.gpuWorksAgain(((GpuWorksAgain) message).incidentId);
    } else if (message instanceof StillTasks) {
      return stalls.hear((StillTasks) message);
    } else if (message instanceof ChildFault) {
      return incidents.isARepeat((ChildFault) message);
    } else if (message instanceof MissingCheckpoint) {
      return drains.checkpoints.answer((MissingCheckpoint) message);
    } else if (message instanceof DrainOrder.Arrival) {
      return drains.take((DrainOrder.Arrival) message);
    } else if (message instanceof DrainOrder.Progress) {
      return drains.hear((DrainOrder.Progress) message);
    } else if (message instanceof DrainOrder.End) {
      drains.end((DrainOrder.End) message);
    }
    return Heard.HEARD;
  }

  private IncidentReport.Receipt receive(IncidentReport report) {
    IncidentReport.Receipt receipt = incidents.receive(report);
    if (report.incident.halted && spark.isLocal()) {
      // The executor's exit is this process's.
      stop();
    }
    return receipt;
  }

  private ExecutorStatus.Duty status(ExecutorStatus status) {

    barriers.heard(status);
    news.compare(policy.lastStatus(status.executorId), status);
    return policy.status(status, Threads.now());
  }

  /** A second caller waits for the first, so that the process outlasts its writes. */
  synchronized void stop() {
    stopped.countDown();
    barriers.close();
    drains.close();
    records.close(postscript);
    if (!ShutdownHookManager.get().isShutdownInProgress()) {
      ShutdownHookManager.get().removeShutdownHook(atExit);
    }
  }
}
