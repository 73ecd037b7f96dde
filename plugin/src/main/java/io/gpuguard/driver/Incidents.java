package io.gpuguard.driver;

import static java.util.stream.Collectors.toList;

import io.gpuguard.config.Redactor;
import io.gpuguard.config.Settings;
import io.gpuguard.driver.drain.Drains;
import io.gpuguard.driver.limits.Allowances;
import io.gpuguard.driver.policy.Partition;
import io.gpuguard.driver.policy.Policy;
import io.gpuguard.driver.policy.Treatment;
import io.gpuguard.driver.record.BadRows;
import io.gpuguard.driver.record.Records;
import io.gpuguard.driver.record.Trial;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Summary;
import io.gpuguard.incident.Text;
import io.gpuguard.protocol.ChildFault;
import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.protocol.IncidentReport.Receipt;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.PartitionFiles;
import io.gpuguard.spark.Removals;
import io.gpuguard.support.Latest;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkStageInfo;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;
import scala.Option;

/**
 * Records each incident, has the policy count it, and then removes or drains its executor. Only
 * Spark's RPC thread calls it.
 */
final class Incidents {

  /** A partition has at most 32 files by Spark's defaults. */
  private static final int MAX_FILES = 32;

  private static final int FILE_BYTES = 1024;

  private final SparkContext spark;
  private final Settings settings;
  private final Features features;
  private final Policy policy;
  private final Records records;
  private final Drains drains;
  private final Allowances allowances;
  private final BarrierRetries barriers;
  private final Trial trial;
  final BadRows badRows;
  private final Redactor redactor;
  private final Latest<String> reportedDead = new Latest<>();
  private final Latest<Partition> partitionsWithChildFaults = new Latest<>();
  private final Latest<Long> firstChildFaults = new Latest<>();
  private final Optionally counting =
      new Optionally("could not count an incident, so Spark charges its tasks");

  Incidents(
      SparkContext spark,
      Settings settings,
      Features features,
      Policy policy,
      Records records,
      Drains drains,
      Allowances allowances,
      BarrierRetries barriers,
      Trial trial) {
    this.trial = trial;
    badRows = new BadRows(records::warn);
    this.barriers = barriers;
    this.spark = spark;
    this.settings = settings;
    this.features = features;
    this.policy = policy;
    this.records = records;
    this.drains = drains;
    this.allowances = allowances;
    redactor = new Redactor(spark.getConf());
  }

  /** For the driver to fill in. */
  Incident blank(String applicationId) {
    Incident incident = new Incident();
    incident.applicationId = Text.line(applicationId, 128);
    incident.applicationName = redactor.line(spark.appName(), 256);
    return incident;
  }

  /** Whether a child process also met a fault in an earlier attempt of this task's partition. */
  boolean isARepeat(ChildFault fault) {
    Partition partition = new Partition(fault.task.stage, fault.task.partition);
    if (partitionsWithChildFaults.add(partition)) {
      firstChildFaults.add(fault.task.taskId);
    }
    return !firstChildFaults.contains(fault.task.taskId);
  }

  Receipt receive(IncidentReport report) {
    Incident reported = report.incident;
    // One death is one incident, whichever side reports it first.
    if (reported.what().endsExecutor && !reportedDead.add(reported.executorId)) {
      return new Receipt(false, null);
    }
    // Each attempt of a task finds the same bad rows.
    if (reported.badRow != null && !badRows.isNew(reported)) {
      return new Receipt(true, null);
    }
    Incident incident = completed(reported);
    drains.plan(incident, report.blocks, this::peers);
    String summary = Summary.of(incident);
    // Before it is counted: that may fail a job, and the application may stop at once.
    boolean recorded = records.add(incident, summary);
    if (!settings.halts) {
      trial.follow(incident);
    }
    // Sparing the tasks of an incident that was not counted could loop for ever.
    boolean counted =
        !spark.isStopped() && !incident.wasForgiven() && counting.run(() -> count(incident));
    if (counted) {
      barriers.incident(incident);
    }
    if (counted && incident.stall != null && incident.pythonWorker != null) {
      features.run(
          Feature.SPARING,
          () ->
              Removals.rerunTasks(
                  spark,
                  incident.executorId,
                  id -> incident.tasks.stream().anyMatch(task -> task.taskId == id),
                  summary));
    }
    return new Receipt(
        recorded,
        counted && incident.halted && !spark.isLocal()
            ? spare(incident.executorId, summary)
            : null);
  }

  private Incident completed(Incident reported) {
    Incident incident =
        reported.completed(
            counting.get(() -> policy.sameFaultAs(reported, Threads.now())),
            this::completed,
            reported.tasks.stream()
                .flatMap(task -> policy.jobsUsing(task.stage).stream())
                .distinct()
                .sorted()
                .collect(toList()));
    incident.user = redactor.line(spark.sparkUser(), Incident.Work.FIELD_BYTES);
    incident.trial = settings.halts ? null : true;
    if (incident.pythonWorker != null) {
      incident.tasks =
          incident.tasks.stream().map(task -> task.reading(filesOf(task))).collect(toList());
    }
    return incident;
  }

  /**
   * The JVM reads ahead of a Python worker, so the worker's rows are from the JVM's file or from an
   * earlier one.
   */
  private List<String> filesOf(Incident.Task task) {
    List<String> all =
        features.get(Feature.INPUT_FILES, () -> PartitionFiles.of(spark, task.taskId));
    List<String> files =
        all == null
            ? new ArrayList<>()
            : all.stream().map(file -> redactor.line(file, FILE_BYTES)).collect(toList());
    int reached = files.indexOf(task.inputFile);
    List<String> read = reached < 0 ? files : files.subList(0, reached + 1);
    if (read.size() <= MAX_FILES) {
      return new ArrayList<>(read);
    }
    List<String> last = new ArrayList<>(read.subList(read.size() - MAX_FILES, read.size()));
    last.add(0, "(" + Text.count(read.size() - MAX_FILES, "earlier file") + ")");
    return last;
  }

  private Incident.Work completed(Incident.Work work) {
    Option<SparkStageInfo> stage =
        work.callSite == null && !spark.isStopped()
            ? spark.statusTracker().getStageInfo(work.stage)
            : Option.empty();
    return work.completed(
        policy.jobsUsing(work.stage),
        stage.isEmpty() ? null : redactor.line(stage.get().name(), Incident.Work.FIELD_BYTES));
  }

  private List<BlockManagerId> peers() {
    return policy.executors(treatment -> treatment != Treatment.PARKED).stream()
        .map(status -> status.takesBlocksAt)
        .filter(Objects::nonNull)
        .collect(toList());
  }

  /**
   * Returns once any job that this cancels has ended. Cancelling is asynchronous, and if the
   * executor were removed first its partition would be sent to kill one more.
   */
  private void count(Incident incident) throws InterruptedException {
    synchronized (policy) {
      Set<Integer> already = policy.jobsBeingCancelled();
      policy.incident(incident, Threads.now());
      long deadline = Threads.now() + settings.evidenceTime;
      while (Threads.now() < deadline && !already.containsAll(policy.jobsBeingCancelled())) {
        policy.wait(Math.max(1, deadline - Threads.now()));
      }
    }
  }

  /** Removes the executor at no charge to its tasks, unless it is to drain first. */
  private @Nullable DrainOrder spare(String executorId, String summary) {
    allowances.halted(executorId);
    features.run(Feature.SPARING, () -> Removals.forgetBlocksOf(spark, executorId));
    DrainOrder order = drains.begin(executorId, summary);
    if (order == null) {
      features.run(
          Feature.SPARING, () -> Removals.remove(spark, executorId, Incident.EXIT_CODE, summary));
    }
    return order;
  }
}
