package io.gpuguard.driver;

import com.codahale.metrics.MetricRegistry;
import io.gpuguard.config.Redactor;
import io.gpuguard.config.Settings;
import io.gpuguard.driver.drain.Drains;
import io.gpuguard.driver.fleet.FleetWatch;
import io.gpuguard.driver.fleet.SharedQuarantines;
import io.gpuguard.driver.limits.Allowances;
import io.gpuguard.driver.limits.SparkLimits;
import io.gpuguard.driver.policy.Attribution;
import io.gpuguard.driver.policy.Partition;
import io.gpuguard.driver.policy.Policy;
import io.gpuguard.driver.record.Announcer;
import io.gpuguard.driver.record.Gauges;
import io.gpuguard.driver.record.Records;
import io.gpuguard.driver.record.StatusNews;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.incident.Summary;
import io.gpuguard.incident.Text;
import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.Heard;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.protocol.Suspect;
import io.gpuguard.spark.Bus;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.Removals;
import io.gpuguard.spark.SchedulerInternals;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.io.Serializable;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import org.apache.commons.lang3.SerializationUtils;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.math.NumberUtils;
import org.apache.hadoop.util.ShutdownHookManager;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkStageInfo;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.scheduler.SparkListener;
import org.jspecify.annotations.Nullable;
import scala.Option;

/** Puts the driver's parts together, and answers the executors. */
final class DriverGuard {
  private static final long TICK_MILLIS = 500;

  /** After Spark's hooks, of priority 40, and before Hadoop closes its file systems, at 10. */
  private static final int LAST_SHUTDOWN_HOOK = 20;

  private final SparkContext spark;
  private final PluginContext context;
  private final Settings settings;
  private final Features features = new Features();
  private final Announcer announcer;
  private final Records records;
  private final Policy policy;
  private final Drains drains;
  private final Allowances allowances;
  private final String postscript;
  private final CountDownLatch stopped = new CountDownLatch(1);
  private final Runnable atExit = this::stop;
  private final Redactor redactor;
  private final Optionally enqueuing = new Optionally("could not record an executor's crash");
  private final Optionally counting =
      new Optionally("could not count an incident, so Spark charges its tasks");

  DriverGuard(SparkContext spark, PluginContext context, Settings settings, SparkLimits limits) {
    MetricRegistry metrics = context.metricRegistry();
    this.context = context;
    this.spark = spark;
    this.settings = settings;
    postscript = limits.budgetReminder();
    announcer = new Announcer(spark, features);
    redactor = new Redactor(spark.getConf());
    records =
        new Records(
            settings.incidentDir,
            settings.sharesQuarantines,
            spark.hadoopConfiguration(),
            announcer,
            metrics);
    drains = new Drains(settings.drainTimeout, spark, features, records);
    SchedulerInternals scheduler = new SchedulerInternals(spark);
    policy =
        new Policy(
            settings,
            new SparkScheduler(scheduler),
            new SparkActions(spark, features, announcer, scheduler, records, metrics));
    allowances = new Allowances(limits, spark, features, policy::haltsInOldestJob, records::warn);
    new Gauges(metrics, policy::executors, policy::parkedExecutors)
        .register(policy::quarantinedGpus);
  }

  void start() {
    // First, while the policy still knows the executor that an event says is lost.
    listen(new SilentExits(policy::lastStatus, this::blankIncident, this::enqueue));
    listen(new SchedulerEvents(policy));
    listen(drains);
    listen(drains.redoTimes);
    everyTick(
        "policy",
        () -> {
          policy.tick(Threads.now());
          drains.tick();
          allowances.tick();
          records.tick();
        });
    // On a thread of its own, because the cluster manager may be slow to answer.
    Substitutes substitutes = features.get(Feature.SUBSTITUTES, () -> new Substitutes(spark));
    if (substitutes != null) {
      everyTick(
          "substitutes",
          () -> {
            Set<String> idle = new HashSet<>(policy.parkedExecutors());
            idle.addAll(drains.executors());
            substitutes.update(idle);
          });
    }
    if (settings.sharesQuarantines) {
      FleetWatch watch = new FleetWatch(settings.incidentDir, spark.hadoopConfiguration());
      watch.start(stopped);
      everyTick("shared-quarantines", new SharedQuarantines(watch, policy, this::isOwn)::tick);
    }
    // When the cluster manager ends an application, main can exit before Spark stops its plugins.
    ShutdownHookManager.get().addShutdownHook(atExit, LAST_SHUTDOWN_HOOK);
    // Loads now the classes that the first halt would wait for.
    Threads.start("rehearsal", () -> Summary.of(SerializationUtils.clone(new Incident())));
  }

  private void listen(SparkListener listener) {
    if (!features.run(Feature.EVENTS, () -> Bus.listen(spark, listener))) {
      spark.addSparkListener(listener);
    }
  }

  private void everyTick(String name, Optionally.Work work) {
    Optionally ticking = new Optionally("met an error on its " + name + " thread");
    Threads.repeat(
        name,
        TICK_MILLIS,
        stopped,
        () -> {
          if (spark.isStopped()) {
            stopped.countDown();
          } else {
            ticking.run(work);
          }
        });
  }

  /** On YARN an earlier attempt had the same id. A record's id ends with its writer's time. */
  private boolean isOwn(Quarantine record) {
    return record.applicationId.equals(spark.applicationId())
        && NumberUtils.toLong(StringUtils.substringAfterLast(record.id, "-")) >= spark.startTime();
  }

  private Incident blankIncident() {
    Incident incident = new Incident();
    incident.applicationId = Text.line(announcer.applicationId(), 128);
    incident.applicationName = redactor.line(spark.appName(), 256);
    return incident;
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
      receive((Incident) message);
      return null;
    } else if (message instanceof IncidentReport) {
      return receive(((IncidentReport) message).incident);
    } else if (message instanceof ExecutorStatus) {
      return spark.isStopped() ? ExecutorStatus.Duty.WORK : status((ExecutorStatus) message);
    } else if (message instanceof Suspect.Inquiry) {
      Suspect.Inquiry inquiry = (Suspect.Inquiry) message;
      Suspect suspect = policy.suspect(new Partition(inquiry.stage, inquiry.partition));
      return suspect == null ? Suspect.NONE : suspect;
    } else if (message instanceof DrainOrder.Arrival) {
      return drains.take((DrainOrder.Arrival) message);
    } else if (message instanceof DrainOrder.TasksStopped) {
      drains.rerunTasks((DrainOrder.TasksStopped) message);
    } else if (message instanceof DrainOrder.End) {
      drains.end((DrainOrder.End) message);
    }
    return Heard.HEARD;
  }

  private IncidentReport.Receipt receive(Incident incident) {
    return policy.isNews(incident) ? incident(incident) : new IncidentReport.Receipt(false, null);
  }

  private ExecutorStatus.Duty status(ExecutorStatus status) {
    new StatusNews(records::warn).compare(policy.lastStatus(status.executorId), status);
    boolean withheld = policy.status(status, Threads.now());
    return !withheld && status.starting && policy.isUndecided(status.executorId, Threads.now())
        ? ExecutorStatus.Duty.WAIT
        : withheld ? ExecutorStatus.Duty.PARK : ExecutorStatus.Duty.WORK;
  }

  /** An incident's way through the driver. Returns what to drain, or whether it is on record. */
  private IncidentReport.Receipt incident(Incident reported) {
    Attribution attribution = counting.get(() -> policy.attribute(reported, Threads.now()));
    Incident incident =
        reported.completed(attribution == null ? null : attribution.sameFaultAs, this::completed);
    incident.user = redactor.line(spark.sparkUser(), Incident.Work.FIELD_BYTES);
    incident.trial = settings.halts ? null : true;
    drains.plan(incident, policy::executorsThatTakeBlocks);
    String summary = Summary.of(incident);
    // Before it is counted: that may fail a job, and the application may stop at once.
    boolean recorded = records.add(incident, summary);
    boolean counted =
        attribution != null && !spark.isStopped() && counting.run(() -> count(attribution));
    if (incident.halted && spark.isLocal()) {
      // The executor's exit is this process's.
      stop();
    } else if (incident.halted && counted) {
      // Only then: sparing the tasks of an incident that was not counted could loop for ever.
      allowances.halted(incident.executorId);
      features.run(Feature.SPARING, () -> Removals.forgetBlocksOf(spark, incident.executorId));
      DrainOrder order = drains.begin(incident.executorId, summary);
      if (order != null) {
        return new IncidentReport.Receipt(recorded, order);
      }
      features.run(
          Feature.SPARING,
          () -> Removals.remove(spark, incident.executorId, Incident.EXIT_CODE, summary));
    }
    return new IncidentReport.Receipt(recorded, null);
  }

  private Incident.Work completed(Incident.Work work) {
    Option<SparkStageInfo> stage =
        work.callSite == null && !spark.isStopped()
            ? spark.statusTracker().getStageInfo(work.stage)
            : Option.empty();
    String name = stage.isDefined() ? stage.get().name() : null;
    return work.completed(
        policy.jobsUsing(work.stage),
        name == null ? null : redactor.line(name, Incident.Work.FIELD_BYTES));
  }

  /**
   * Returns once any job that this cancels has ended. Cancelling is asynchronous, and if the
   * executor were removed first its partition would be sent to kill one more.
   */
  private void count(Attribution attribution) throws InterruptedException {
    synchronized (policy) {
      Set<Integer> already = policy.jobsBeingCancelled();
      policy.count(attribution, Threads.now());
      long deadline = Threads.now() + settings.evidenceTime;
      while (Threads.now() < deadline && !already.containsAll(policy.jobsBeingCancelled())) {
        policy.wait(Math.max(1, deadline - Threads.now()));
      }
    }
  }

  /** A second caller waits for the first, so that the process outlasts its writes. */
  synchronized void stop() {
    stopped.countDown();
    drains.close();
    records.close(postscript);
    if (!ShutdownHookManager.get().isShutdownInProgress()) {
      ShutdownHookManager.get().removeShutdownHook(atExit);
    }
  }
}
