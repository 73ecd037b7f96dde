package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.executor.IsolationQueue.Turn;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.protocol.Suspect;
import io.gpuguard.support.Threads;
import io.gpuguard.support.TimeLimited;
import java.util.HashMap;
import java.util.Map;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.TaskContext;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Holds a task at its start until its turn. Only a retried task asks the driver anything. */
final class SuspectIsolation {
  private static final Logger LOG = LoggerFactory.getLogger(SuspectIsolation.class);

  /**
   * Tasks poll, because a kill need not interrupt the thread and nothing signals the end of a
   * suspect's window.
   */
  private static final long POLL_MILLIS = 20;

  private final Settings settings;
  private final DriverLink driver;
  private final TimeLimited asking;
  private final IsolationQueue turns;
  private final Map<Thread, Turn> started = new HashMap<>();

  SuspectIsolation(Settings settings, DriverLink driver) {
    this.settings = settings;
    this.driver = driver;
    asking = new TimeLimited(Math.min(settings.answerTime, settings.isolationMaxWait));
    turns = new IsolationQueue(settings.isolationMaxWait);
  }

  void enter(TaskContext task) {
    if (!settings.isolates) {
      return;
    }
    long arrival = Threads.now();
    // A barrier task's peers would wait for it, each holding up an executor of its own.
    boolean barrier = task instanceof BarrierTaskContext;
    boolean retried = task.attemptNumber() > 0 || task.stageAttemptNumber() > 0;
    Suspect suspect = retried && !barrier ? ask(task) : Suspect.NONE;
    synchronized (this) {
      // Spark skips the end hooks when its own handling of a failure throws.
      leave();
      Turn turn = turns.arrive(suspect, arrival);
      started.put(Thread.currentThread(), turn);
      for (long now = retried ? Threads.now() : arrival; ; now = Threads.now()) {
        if (barrier || task.isInterrupted() || Thread.currentThread().isInterrupted()) {
          turns.start(turn, now);
          return;
        } else if (turns.tryStart(turn, now)) {
          return;
        }
        pause();
      }
    }
  }

  synchronized void leave() {
    Turn turn = started.remove(Thread.currentThread());
    if (turn != null) {
      turns.end(turn, Threads.now());
    }
  }

  @SuppressWarnings("WaitNotInLoop") // The caller loops.
  private void pause() {
    try {
      wait(POLL_MILLIS);
    } catch (InterruptedException killed) {
      Thread.currentThread().interrupt();
    }
  }

  private Suspect ask(TaskContext task) {
    Suspect.Inquiry inquiry = new Suspect.Inquiry(task.stageId(), task.partitionId());
    Suspect answer = asking.get(() -> driver.ask(inquiry));
    Suspect suspect = answer == null ? Suspect.NONE : answer;
    if (suspect.strikes > 0) {
      LOG.warn(
          "spark-gpu-guard will run stage {}, partition {} alone: it was running in {} GPU"
              + " incidents. Other tasks wait for up to {} ms of its run.",
          task.stageId(),
          task.partitionId(),
          suspect.strikes,
          suspect.window);
    }
    return suspect;
  }
}
