package io.gpuguard.executor;

import io.gpuguard.protocol.Suspect;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;

/** An executor's tasks under the real {@link IsolationQueue}, on a model's clock. */
public final class ExecutorModel<T> {
  /** A task that has been sent to the executor. */
  public static final class Attempt<T> {
    public final T task;
    public final int number;
    public final long arrivesAt;
    public double luck;
    private final long warmUp;
    private IsolationQueue.Turn turn;
    private long startedAt = -1;
    private boolean hadCompany;

    public Attempt(T task, int number, long arrivesAt, long warmUp) {
      this.task = task;
      this.number = number;
      this.arrivesAt = arrivesAt;
      this.warmUp = warmUp;
    }

    public long ran(long now) {
      return now - startedAt;
    }

    public long progress(long now) {
      return ran(now) - warmUp;
    }
  }

  public final List<Attempt<T>> attempts = new ArrayList<>();
  public boolean ranTasks;
  private final IsolationQueue turns;

  public ExecutorModel(long maxWait) {
    turns = new IsolationQueue(maxWait);
  }

  /** Returns whether it is running. */
  public boolean admit(Attempt<T> attempt, Suspect suspect, boolean killed, long now) {
    if (attempt.startedAt >= 0) {
      return true;
    }
    if (attempt.turn == null) {
      attempt.turn = turns.arrive(suspect, now);
    }
    if (killed) {
      turns.start(attempt.turn, now);
    } else if (!turns.tryStart(attempt.turn, now)) {
      return false;
    }
    attempt.startedAt = now;
    ranTasks = true;
    List<Attempt<T>> running = running();
    running.forEach(each -> each.hadCompany |= running.size() > 1);
    return true;
  }

  public void end(Attempt<T> attempt, long now) {
    attempts.remove(attempt);
    turns.end(attempt.turn, now);
  }

  public List<Attempt<T>> running() {
    return attempts.stream().filter(a -> a.startedAt >= 0).collect(Collectors.toList());
  }

  public boolean isAlone() {
    return running().size() == 1 && !running().get(0).hadCompany;
  }
}
