package io.gpuguard.driver;

import io.gpuguard.incident.Blame;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.Incident;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.spark.LossReasons;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.apache.spark.ExecutorLostFailure;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.SparkListenerTaskStart;
import org.apache.spark.scheduler.TaskInfo;
import org.jspecify.annotations.Nullable;

/** Makes the incident of a GPU executor that crashed, or exited with 20, and said nothing. */
final class SilentExits extends SparkListener {
  private static final int MAX_AWAITED = 1000;

  /** What the driver knew of an executor when it was lost. */
  private static final class Last {
    final Map<Long, Incident.Task> tasks = new TreeMap<>(Comparator.reverseOrder());
    boolean ranTasks;
    @Nullable ExecutorStatus status;
  }

  private final Function<String, @Nullable ExecutorStatus> statuses;
  private final Supplier<Incident> blank;
  private final Consumer<Incident> report;
  private final Map<String, Last> live = new HashMap<>();

  /** Spark may lose an executor first, and learn its exit code later. */
  private final Map<String, Last> awaitingExitCode = new LinkedHashMap<>();

  /**
   * @param blank makes an incident that says only which application it is in
   */
  SilentExits(
      Function<String, @Nullable ExecutorStatus> statuses,
      Supplier<Incident> blank,
      Consumer<Incident> report) {
    this.statuses = statuses;
    this.blank = blank;
    this.report = report;
  }

  @Override
  public void onTaskStart(SparkListenerTaskStart event) {
    TaskInfo info = event.taskInfo();
    if (statuses.apply(info.executorId()) != null) {
      Incident.Task task = new Incident.Task();
      task.stage = event.stageId();
      task.stageAttempt = event.stageAttemptId();
      task.partition = info.partitionId();
      task.attempt = info.attemptNumber();
      task.taskId = info.taskId();
      Last last = live.computeIfAbsent(info.executorId(), id -> new Last());
      last.ranTasks = true;
      last.tasks.put(task.taskId, task);
    }
  }

  @Override
  public void onTaskEnd(SparkListenerTaskEnd event) {
    Last last = live.get(event.taskInfo().executorId());
    // A task that was lost with its executor may be announced before that executor is.
    if (last != null && !(event.reason() instanceof ExecutorLostFailure)) {
      last.tasks.remove(event.taskInfo().taskId());
    }
  }

  @Override
  public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    String id = event.executorId();
    Last last = awaitingExitCode.containsKey(id) ? awaitingExitCode.remove(id) : live.remove(id);
    last = last != null ? last : new Last();
    ExecutorStatus status = last.status != null ? last.status : statuses.apply(id);
    if (status == null || !status.usesGpu || LossReasons.wasIntended(event.reason())) {
      return;
    }
    Integer code = LossReasons.exitCode(event.reason());
    if (code == null) {
      last.status = status;
      awaitingExitCode.put(id, last);
      if (awaitingExitCode.size() > MAX_AWAITED) {
        awaitingExitCode.remove(awaitingExitCode.keySet().iterator().next());
      }
    } else if (code == Incident.EXIT_CODE
        || (Incident.Exit.of(code).signal != null && !status.abortsOnFullHeap)) {
      report.accept(describe(status, last, code));
    }
  }

  private Incident describe(ExecutorStatus status, Last last, int code) {
    Incident incident = blank.get();
    incident.stamp(status.executorId, status.executorId, status.host);
    incident.detectedBy = Detection.EXIT;
    incident.gpu = status.gpu;
    incident.ranTasks = last.ranTasks;
    last.tasks.values().stream().limit(Incident.MAX_TASKS).forEach(incident.tasks::add);
    incident.tasksOmitted = last.tasks.size() - incident.tasks.size();
    incident.work =
        incident.tasks.stream()
            .map(task -> task.stage)
            .distinct()
            .limit(Incident.MAX_STAGES)
            .map(Incident.Work::of)
            .collect(Collectors.toList());
    Incident.Exit exit = Incident.Exit.of(code);
    exit.crashFile = exit.signal == null ? null : status.crashFile;
    incident.exit = exit;
    incident.blame =
        exit.signal == null
            ? Blame.of(
                Blame.Target.UNKNOWN,
                "The executor halted for a GPU fault, and ran out of time to say which.",
                "Read its stderr. If it has long pauses, raise spark.gpuGuard.halt.deadline.")
            : Blame.of(
                Blame.Target.UNKNOWN,
                "Native code crashed. The JVM ends with SIGABRT after any fatal signal.",
                "Read the executor's stderr and the JVM's crash file, which an abort() does not write, and the host's kernel log for Xids.");
    return incident;
  }
}
