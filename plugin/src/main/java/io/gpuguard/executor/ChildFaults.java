package io.gpuguard.executor;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.gpuguard.config.Settings;
import io.gpuguard.protocol.ChildFault;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Summary;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.Introspection;
import io.gpuguard.support.Threads;
import io.gpuguard.support.TimeLimited;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/**
 * Decides what a fault in another process means for the task that it worked for, and reports it.
 */
final class ChildFaults {
  /** Linux's default timer slack, in nanoseconds. A tag adds less than a fifth to it. */
  private static final int FIRST_TAG = 50_000;

  private static final int TAGS = 10_000;

  private final Settings settings;
  private final Features features;
  private final DriverLink driver;
  private final RunningTasks tasks;
  private final Verdict verdict;
  private final TaskStopper stopper;
  private final IncidentReporter reports;
  private final TimeLimited asking;
  private final Map<Long, String> explanations = new ConcurrentHashMap<>();

  ChildFaults(
      Settings settings,
      Features features,
      DriverLink driver,
      RunningTasks tasks,
      Verdict verdict,
      TaskStopper stopper,
      IncidentReporter reports) {
    this.stopper = stopper;
    this.settings = settings;
    this.features = features;
    this.driver = driver;
    this.tasks = tasks;
    this.verdict = verdict;
    this.reports = reports;
    asking = new TimeLimited(settings.answerTime);
  }

  static int tagOf(TaskContext task) {
    return FIRST_TAG + 1 + (int) (task.taskAttemptId() % (TAGS - 1));
  }

  void report(WorkerFault fault) {
    Incident incident = reports.of(fault, null);
    fault.incidentId = incident.id;
    explanations.keySet().removeIf(task -> !tasks.has(task));
    if (settings.halts && fault.taskId != null && !fault.forgiven) {
      explanations.put(
          fault.taskId,
          Summary.of(incident)
              + (incident.exception == null ? "" : "\n" + incident.exception.stack));
    }
  }

  /**
   * For a fault in a child of map_batches, which has already ended that child and searched the
   * batch.
   */
  void reportCaught(WorkerFamily family, String json) throws IOException {
    ObjectNode message = Json.MAPPER.readValue(json, ObjectNode.class);
    WorkerFault fault =
        WorkerFault.of(
            family.worker, message.remove("process").asInt(), message.remove("note").asText());
    Json.MAPPER.readerForUpdating(fault).readValue(message);
    fault.caught = true;
    fault.taskId = family.taskId();
    fault.rows = fault.badRow == null ? family.rows() : new long[] {fault.badRow, fault.badRow};
    family.reported |= !fault.forgiven;
    report(fault);
  }

  void gpuWorksAgain(WorkerFault fault) {
    if (fault.incidentId != null) {
      reports.gpuWorksAgain(fault.incidentId);
    }
  }

  @Nullable String takeExplanation(long taskId) {
    return explanations.remove(taskId);
  }

  /** Whether a child also met a fault in an earlier attempt of this task. */
  boolean isARepeat(@Nullable Long taskId) {
    RunningTask task = taskId == null ? null : tasks.find(taskId).orElse(null);
    return task != null
        && Boolean.TRUE.equals(
            asking.get(() -> driver.ask(new ChildFault(task.describe(Threads.now())))));
  }

  /**
   * For a program that a JVM task started. The program stays held until no task can mistake its
   * missing output for a result.
   */
  void ofAProgram(WorkerFamily family, WorkerFault fault) {
    RunningTask owner =
        tasks.latestFirst().stream()
            .filter(task -> tagOf(task.context) == fault.taskTag())
            .findFirst()
            .orElse(null);
    fault.taskId = owner == null ? null : owner.context.taskAttemptId();
    if (!settings.halts) {
      report(fault);
      return;
    }
    StackTraceElement[] stack =
        owner == null ? new StackTraceElement[0] : owner.thread.getStackTrace();
    // Spark itself fails the task when a piped program fails.
    boolean piped = Introspection.readsAPipe(stack);
    fault.forgiven = !piped && isARepeat(fault.taskId);
    if (piped || fault.forgiven || Introspection.waitsForAChild(stack)) {
      report(fault);
      if (owner != null && !piped && !fault.forgiven) {
        owner.kill(features);
      }
      family.end(true);
    } else {
      // Any task may be using the program, and only a halt stops them all.
      String message =
          "child process " + fault.process + " (" + fault.command() + ") has a dead context";
      stopper.stopEveryTask();
      verdict.reachInCall(fault.code(), fault.function());
      verdict.witness(new Failure(new FailedCudaCall(() -> message, stack), owner));
    }
  }
}
