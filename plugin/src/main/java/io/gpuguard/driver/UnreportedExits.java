package io.gpuguard.driver;

import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.record.Blame;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Incident;
import io.gpuguard.spark.Introspection;
import io.gpuguard.support.Latest;
import java.io.File;
import java.util.Collection;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.IntConsumer;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Makes the incident for a GPU executor that crashed, or that exited with code 20 before the driver
 * got its report.
 */
final class UnreportedExits {
  private final Supplier<Incident> blank;
  private final Consumer<Incident> report;

  /**
   * Spark may lose an executor first and learn its exit code later. The incident then waits here,
   * by executor id.
   */
  private final Map<String, IntConsumer> awaitingExitCode = Latest.map(1000);

  /**
   * @param blank makes an incident that says only which application it is in
   */
  UnreportedExits(Supplier<Incident> blank, Consumer<Incident> report) {
    this.blank = blank;
    this.report = report;
  }

  /**
   * The status is null if the executor is not known to be alive, and the tasks are null if it never
   * ran one.
   */
  void executorRemoved(
      String id,
      String reason,
      @Nullable ExecutorStatus status,
      @Nullable Collection<Incident.Task> tasks) {
    IntConsumer onExitCode = awaitingExitCode.remove(id);
    if (onExitCode == null && status != null && status.usesGpu) {
      onExitCode = code -> reportIfAFault(status, tasks, code);
    }
    if (onExitCode == null || Introspection.wasIntended(reason)) {
      return;
    }
    Integer code = Introspection.exitCode(reason);
    if (code == null) {
      awaitingExitCode.put(id, onExitCode);
    } else {
      onExitCode.accept(code);
    }
  }

  private void reportIfAFault(
      ExecutorStatus status, @Nullable Collection<Incident.Task> tasks, int code) {
    if (code == Incident.EXIT_CODE
        || (Incident.Exit.of(code).signal != null && !status.abortsOnFullHeap)) {
      report.accept(describe(status, tasks, code));
    }
  }

  private Incident describe(
      ExecutorStatus status, @Nullable Collection<Incident.Task> tasks, int code) {
    Incident incident = blank.get();
    incident.stamp(status.executorId, status.executorId, status.host);
    incident.detectedBy = Detection.EXIT;
    incident.gpu = status.gpu;
    if (tasks != null) {
      tasks.stream().limit(Incident.MAX_TASKS).forEach(incident.tasks::add);
      incident.tasksOmitted = tasks.size() - incident.tasks.size();
    }
    incident.ranTasks = tasks != null;
    incident.work =
        incident.tasks.stream()
            .map(task -> task.stage)
            .distinct()
            .limit(Incident.MAX_STAGES)
            .map(Incident.Work::of)
            .collect(Collectors.toList());
    Incident.Exit exit = Incident.Exit.of(code);
    // An abort() writes none, and the driver can tell only where it shares that file system.
    exit.crashFile =
        exit.signal != null && status.crashFile != null && new File(status.crashFile).isFile()
            ? status.crashFile
            : null;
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
                "Read the executor's stderr, its stdout, which names the JVM's crash file if there is one, and the host's kernel log for Xids.");
    return incident;
  }
}
