package io.gpuguard.driver;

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
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Substitutes;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import org.apache.hadoop.util.ShutdownHookManager;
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

  private final ThisDriver driver;
  private final CountDownLatch stopped = new CountDownLatch(1);
  private final Runnable atExit = this::stop;

  DriverGuard(ThisDriver driver) {
    this.driver = driver;
  }

  void start() {
    new Gauges(driver).register();
    driver.bus.listen(new SchedulerEvents(driver));
    // Each is an event of its own, so an exception in one does not keep the others from running.
    List<Runnable> timedWork = new ArrayList<>();
    timedWork.add(() -> driver.policy.tick(Threads.now()));
    timedWork.add(driver.actions::tick);
    timedWork.add(driver.drains::tick);
    timedWork.add(driver.limitAdjustments::tick);
    timedWork.add(driver.records::tick);
    timedWork.add(driver.barriers::tick);
    if (driver.settings.obeysOperators) {
      DirectoryReader reader = new DirectoryReader(driver, stopped);
      Threads.start("fleet", reader::readUntilStopped);
      timedWork.add(reader::tellThePolicy);
    }
    everyTick(
        "timer",
        () -> {
          timedWork.forEach(driver.queue::postWithoutWaking);
          // Waiting for the queue keeps ticks from piling up behind a slow event.
          driver.queue.ask(() -> true);
        });
    Substitutes substitutes =
        driver.features.get(Feature.SUBSTITUTES, () -> new Substitutes(driver.spark));
    if (substitutes != null) {
      // On a thread of its own, because the cluster manager may be slow to answer.
      everyTick(
          "substitutes",
          () -> {
            Set<String> idle = driver.queue.ask(this::executorsToSubstitute);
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
    Set<String> idle = new HashSet<>(driver.drains.executors());
    driver.policy.executors(ExecutorState.PARKED::equals).forEach(e -> idle.add(e.executorId));
    return idle;
  }

  private void logStartLine() {
    String line = driver.disabled.line();
    // spark-shell shows only warnings.
    if (driver.limits.asksForAGpu() || driver.disabled.countOff(Collections.emptyList()) > 0) {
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
          if (driver.spark.isStopped()) {
            stopped.countDown();
          } else {
            guarded.run(work);
          }
        });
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
    } else if (message instanceof ExecutorStatus && driver.spark.isStopped()) {
      return ExecutorStatus.Duty.WORK;
    }
    return driver.queue.ask(() -> handle(message));
  }

  private IncidentReport.@Nullable Receipt receive(IncidentReport report) {
    IncidentReport.Receipt receipt =
        driver.queue.askAndAwait(() -> driver.incidents.receive(report));
    if (report.incident.halted && driver.spark.isLocal()) {
      // In local mode the halt ends this process, so the records must be written now.
      stop();
    }
    return receipt;
  }

  private Serializable handle(Object message) {
    if (message instanceof ExecutorStatus) {
      ExecutorStatus status = (ExecutorStatus) message;
      driver.barriers.heard(status);
      driver.hosts.heard(status);
      driver.warnings.compare(driver.policy.lastStatus(status.executorId), status);
      return driver.policy.status(status, Threads.now());
    } else if (message instanceof Suspect.Inquiry) {
      Suspect.Inquiry inquiry = (Suspect.Inquiry) message;
      return driver.policy.suspect(inquiry.stage, inquiry.partition);
    } else if (message instanceof TaskFailure) {
      TaskFailure failure = (TaskFailure) message;
      driver.warnings.taskFailed(failure, driver.policy.jobsUsing(failure.task.stage));
      driver.policy.taskFailed(failure, Threads.now());
    } else if (message instanceof GpuWorksAgain) {
      driver.aftermaths.gpuWorksAgain(((GpuWorksAgain) message).incidentId);
    } else if (message instanceof BatchNote) {
      driver.badRows.hear((BatchNote) message);
    } else if (message instanceof StillTasks) {
      return driver.stalls.hear((StillTasks) message);
    } else if (message instanceof MissingCheckpoint) {
      return driver.drains.answer((MissingCheckpoint) message);
    } else if (message instanceof MovedOutputs) {
      return driver.drains.answer((MovedOutputs) message);
    } else if (message instanceof DrainOrder.Arrival) {
      return driver.drains.onMapOutputArrived((DrainOrder.Arrival) message);
    } else if (message instanceof DrainOrder.Progress) {
      return driver.drains.onProgress((DrainOrder.Progress) message);
    } else if (message instanceof DrainOrder.End) {
      driver.drains.end((DrainOrder.End) message);
    }
    return Acknowledgement.RECEIVED;
  }

  /** Returns once the records have been written, so that the process does not exit first. */
  void stop() {
    stopped.countDown();
    long deadline = Threads.now() + Records.CLOSE_MILLIS;
    driver.queue.stop(
        () -> {
          driver.incidents.receiveCrashesInTransit();
          driver.barriers.close();
          driver.drains.close();
          driver.records.close(driver.limits.budgetReminder(), deadline);
        },
        deadline + TICK_MILLIS);
    if (!ShutdownHookManager.get().isShutdownInProgress()) {
      ShutdownHookManager.get().removeShutdownHook(atExit);
    }
  }
}
