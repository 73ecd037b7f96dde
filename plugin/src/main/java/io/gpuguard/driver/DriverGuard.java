package io.gpuguard.driver;

import com.codahale.metrics.MetricRegistry;
import io.gpuguard.config.Redactor;
import io.gpuguard.config.Settings;
import io.gpuguard.driver.policy.Attribution;
import io.gpuguard.driver.policy.Partition;
import io.gpuguard.driver.policy.Policy;
import io.gpuguard.driver.record.FleetWatch;
import io.gpuguard.driver.record.Gauges;
import io.gpuguard.driver.record.Records;
import io.gpuguard.incident.Drain;
import io.gpuguard.incident.ExecutorStatus;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.incident.Summary;
import io.gpuguard.incident.Suspect;
import io.gpuguard.incident.Text;
import io.gpuguard.spark.AllocationInternals;
import io.gpuguard.spark.DrainInternals;
import io.gpuguard.spark.DriverInternals;
import io.gpuguard.spark.LimitInternals;
import io.gpuguard.spark.SchedulerInternals;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import org.apache.commons.lang3.SerializationUtils;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.math.NumberUtils;
import org.apache.spark.SparkContext;
import org.apache.spark.api.plugin.PluginContext;
import org.jspecify.annotations.Nullable;

/** Puts the driver's parts together, and answers the executors. */
final class DriverGuard {
  private static final long TICK_MILLIS = 500;

  private final SparkContext spark;
  private final PluginContext context;
  private final Settings settings;
  private final DriverInternals internals;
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
    internals = new DriverInternals(spark);
    redactor = new Redactor(spark.getConf());
    records =
        new Records(
            settings.incidentDir,
            settings.sharesQuarantines,
            spark.hadoopConfiguration(),
            internals,
            metrics);
    drains = new Drains(settings.drainTimeout, internals, new DrainInternals(spark), records);
    SchedulerInternals scheduler = new SchedulerInternals(spark);
    policy =
        new Policy(
            settings,
            new SparkScheduler(scheduler),
            new SparkActions(spark, internals, scheduler, records, metrics));
    allowances =
        new Allowances(limits, new LimitInternals(spark), policy::haltsInOldestJob, records::warn);
    new Gauges(metrics, policy::executors, policy::parkedExecutors)
        .register(policy::quarantinedGpus);
  }

  void start() {
    // First, while the policy still knows the executor that an event says is lost.
    internals.listen(new SilentExits(policy::lastStatus, this::blankIncident, this::enqueue));
    internals.listen(new SchedulerEvents(policy));
    internals.listen(drains);
    everyTick(
        "policy",
        () -> {
          policy.tick(Threads.now());
          drains.tick();
          allowances.tick();
          records.tick();
        });
    // On a thread of its own, because the cluster manager may be slow to answer.
    Substitutes substitutes = new Substitutes(new AllocationInternals(spark));
    everyTick("substitutes", () -> substitutes.update(policy.parkedExecutors()));
    if (settings.sharesQuarantines) {
      FleetWatch watch = new FleetWatch(settings.incidentDir, spark.hadoopConfiguration());
      watch.start(stopped);
      everyTick("shared-quarantines", new SharedQuarantines(watch, policy, this::isOwn)::tick);
    }
    // When the cluster manager ends an application, main can exit before Spark stops its plugins.
    DriverInternals.addLastShutdownHook(atExit);
    // Loads now the classes that the first halt would wait for.
    Threads.start("rehearsal", () -> Summary.of(SerializationUtils.clone(new Incident())));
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
    incident.applicationId = Text.line(internals.applicationId(), 128);
    incident.applicationName = redactor.line(spark.appName(), 256);
    return incident;
  }

  /** Behind the executors' messages, so that an executor's own report of its death comes first. */
  private void enqueue(Incident incident) {
    enqueuing.run(() -> context.send(incident));
  }

  /** Answers with JDK types: an executor's RPC layer can't see classes from {@code --jars}. */
  @Nullable Object answer(Object message) {
    if (message instanceof Incident) {
      Incident incident = (Incident) message;
      Object answer = policy.isNews(incident) ? incident(incident) : false;
      // Spark logs any answer to a message that was sent one way.
      return incident.exit == null ? answer : null;
    } else if (message instanceof Drain.Report) {
      drains.end((Drain.Report) message);
    } else if (message instanceof ExecutorStatus) {
      return spark.isStopped() ? false : status((ExecutorStatus) message);
    } else if (message instanceof Suspect.Question) {
      Suspect.Question question = (Suspect.Question) message;
      Suspect suspect = policy.suspect(new Partition(question.stage, question.partition));
      return suspect == null ? null : suspect.asAnswer();
    }
    return null;
  }

  private Object status(ExecutorStatus status) {
    boolean withheld = policy.status(status, Threads.now());
    return !withheld && status.starting && policy.isUndecided(status.executorId, Threads.now())
        ? ExecutorStatus.UNDECIDED
        : withheld;
  }

  /** An incident's way through the driver. Returns what to drain, or whether it is on record. */
  private Object incident(Incident reported) {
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
      internals.forgetBlocksOf(incident.executorId);
      Drain.Order order = drains.begin(incident.executorId, summary);
      if (order != null) {
        return order.asAnswer();
      }
      internals.remove(incident.executorId, Incident.EXIT_CODE, summary);
    }
    return recorded;
  }

  private Incident.Work completed(Incident.Work work) {
    String name = work.callSite == null ? internals.stageName(work.stage) : null;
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
    DriverInternals.removeShutdownHook(atExit);
  }
}
