package io.gpuguard.driver;

import io.gpuguard.config.Settings;
import io.gpuguard.policy.ExecutorState;
import io.gpuguard.protocol.Acknowledgement;
import io.gpuguard.protocol.BatchNote;
import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.GpuWorksAgain;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.protocol.MissingCheckpoint;
import io.gpuguard.protocol.MovedOutputs;
import io.gpuguard.protocol.StillTasks;
import io.gpuguard.protocol.Suspect;
import io.gpuguard.protocol.TaskFailure;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Quarantine;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.Substitutes;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import java.io.Serializable;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.math.NumberUtils;
import org.apache.hadoop.util.ShutdownHookManager;
import org.apache.spark.SparkContext;
import org.apache.spark.api.plugin.PluginContext;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Starts and stops the driver's half, and passes the executors' messages and the timer's ticks to
 * the {@link EventQueue}.
 */
final class DriverGuard {
  private static final Logger LOG = LoggerFactory.getLogger(DriverGuard.class);
  private static final long TICK_MILLIS = 500;

  /** After Spark's hooks, of priority 40, and before Hadoop closes its file systems, at 10. */
  private static final int LAST_SHUTDOWN_HOOK = 20;

  private final SparkContext spark;
  private final Settings settings;
  private final Features features;
  private final SparkLimits limits;
  private final EventQueue queue = new EventQueue();
  private final DriverState state;
  private final Incidents incidents;
  private final CountDownLatch stopped = new CountDownLatch(1);
  private final Runnable atExit = this::stop;

  DriverGuard(
      SparkContext spark,
      PluginContext context,
      Settings settings,
      Features features,
      SparkLimits limits) {
    this.spark = spark;
    this.settings = settings;
    this.features = features;
    this.limits = limits;
    state = new DriverState(spark, context, settings, features, limits);
    incidents = new Incidents(spark, settings, features, queue, state);
    new Gauges(context.metricRegistry(), queue, state).register();
  }

  void start() {
    state.bus.listen(new SchedulerEvents(queue, state));
    List<Runnable> timedWork = state.timedWork();
    if (settings.obeysOperators) {
      DirectoryReader reader = new DirectoryReader(settings, spark.hadoopConfiguration());
      reader.start(stopped);
      timedWork.add(() -> reader.tell(state.policy, this::isOwn));
    }
    everyTick(
        "timer",
        () -> {
          timedWork.forEach(queue::postWithoutWaking);
          // Waiting for the queue keeps ticks from piling up behind a slow event.
          queue.ask(() -> true);
        });
    Substitutes substitutes = features.get(Feature.SUBSTITUTES, () -> new Substitutes(spark));
    if (substitutes != null) {
      // On a thread of its own, because the cluster manager may be slow to answer.
      everyTick(
          "substitutes",
          () -> {
            Set<String> idle = queue.ask(this::executorsToSubstitute);
            if (idle != null) {
              substitutes.substituteFor(idle);
            }
          });
    }
    // When the cluster manager ends an application, main can exit before Spark stops its plugins.
    ShutdownHookManager.get().addShutdownHook(atExit, LAST_SHUTDOWN_HOOK);
    Threads.start("helper", this::logStartLine);
  }

  private Set<String> executorsToSubstitute() {
    Set<String> idle = state.executorIds(ExecutorState.PARKED::equals);
    idle.addAll(state.drains.executors());
    return idle;
  }

  private void logStartLine() {
    String line = state.disabled.line();
    // spark-shell shows only warnings.
    if (limits.asksForAGpu() || state.disabled.countOff(Collections.emptyList()) > 0) {
      LOG.warn("{}", line);
    } else {
      LOG.info("{}", line);
    }
  }

  private void everyTick(String thread, BestEffort.Work work) {
    BestEffort guarded = new BestEffort("met an error on its " + thread + " thread");
    Threads.repeat(
        thread,
        TICK_MILLIS,
        stopped,
        () -> {
          if (spark.isStopped()) {
            stopped.countDown();
          } else {
            guarded.run(work);
          }
        });
  }

  /**
   * On YARN an earlier attempt of this application had the same id, so the time at the end of the
   * record's id is compared too.
   */
  private boolean isOwn(Quarantine record) {
    return record.applicationId.equals(spark.applicationId())
        && NumberUtils.toLong(StringUtils.substringAfterLast(record.id, "-")) >= spark.startTime();
  }

  /**
   * Runs on Spark's RPC thread. Returns null for the driver's own message, because Spark logs any
   * answer to a message that was sent one way.
   */
  @Nullable Serializable answer(Object message) {
    if (message instanceof Incident) {
      receive(new IncidentReport((Incident) message));
      return null;
    } else if (message instanceof IncidentReport) {
      return receive((IncidentReport) message);
    } else if (message instanceof ExecutorStatus && spark.isStopped()) {
      return ExecutorStatus.Duty.WORK;
    }
    return queue.ask(() -> handle(message));
  }

  private IncidentReport.@Nullable Receipt receive(IncidentReport report) {
    IncidentReport.Receipt receipt = queue.askAndAwait(() -> incidents.receive(report));
    if (report.incident.halted && spark.isLocal()) {
      // In local mode the halt ends this process, so the records must be written now.
      stop();
    }
    return receipt;
  }

  private Serializable handle(Object message) {
    if (message instanceof ExecutorStatus) {
      ExecutorStatus status = (ExecutorStatus) message;
      state.barriers.heard(status);
      state.hosts.heard(status);
      state.warnings.compare(state.policy.lastStatus(status.executorId), status);
      return state.policy.status(status, Threads.now());
    } else if (message instanceof Suspect.Inquiry) {
      Suspect.Inquiry inquiry = (Suspect.Inquiry) message;
      return state.policy.suspect(inquiry.stage, inquiry.partition);
    } else if (message instanceof TaskFailure) {
      TaskFailure failure = (TaskFailure) message;
      state.warnings.taskFailed(failure, state.policy.jobsUsing(failure.task.stage));
      state.policy.taskFailed(failure, Threads.now());
    } else if (message instanceof GpuWorksAgain) {
      state.aftermaths.gpuWorksAgain(((GpuWorksAgain) message).incidentId);
    } else if (message instanceof BatchNote) {
      state.badRows.hear((BatchNote) message);
    } else if (message instanceof StillTasks) {
      return state.stalls.hear((StillTasks) message);

    } else if (message instanceof MissingCheckpoint) {
      return state.drains.answer((MissingCheckpoint) message);
    } else if (message instanceof MovedOutputs) {
      return state.drains.answer((MovedOutputs) message);
    } else if (message instanceof DrainOrder.Arrival) {
      return state.drains.onMapOutputArrived((DrainOrder.Arrival) message);
    } else if (message instanceof DrainOrder.Progress) {
      return state.drains.onProgress((DrainOrder.Progress) message);
    } else if (message instanceof DrainOrder.End) {
      state.drains.end((DrainOrder.End) message);
    }
    return Acknowledgement.RECEIVED;
  }

  /** Returns once the records have been written, so that the process does not exit first. */
  void stop() {
    stopped.countDown();
    long deadline = Threads.now() + Records.CLOSE_MILLIS;
    queue.stop(
        () -> {
          incidents.receiveCrashesInTransit();
          state.barriers.close();
          state.drains.close();
          state.records.close(limits.budgetReminder(), deadline);
        },
        deadline + TICK_MILLIS);
    if (!ShutdownHookManager.get().isShutdownInProgress()) {
      ShutdownHookManager.get().removeShutdownHook(atExit);
    }
  }
}
