package io.gpuguard.driver;

import static java.util.stream.Collectors.toList;

import io.gpuguard.config.Redactor;
import io.gpuguard.device.Blamer;
import io.gpuguard.policy.ExecutorState;
import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.protocol.IncidentReport.Receipt;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Summary;
import io.gpuguard.record.Text;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.InputFiles;
import io.gpuguard.spark.TaskAttempt;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Latest;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import org.apache.spark.SparkStageInfo;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;
import scala.Option;

/**
 * Takes each incident through its steps, in one direction: it is recorded, the policy enters it in
 * the table and rules on it, and then its executor is drained or removed.
 */
final class Incidents {

  /** A partition has at most 32 files by Spark's defaults. */
  private static final int MAX_FILES = 32;

  private static final int FILE_BYTES = 1024;

  private final ThisDriver driver;
  private final Redactor redactor;
  private final Set<String> reportedDead = Latest.set();

  /**
   * By executor id, the incidents of crashes that have been sent to Spark's RPC inbox and have not
   * come back yet.
   */
  private final Map<String, Incident> crashesInTransit = Latest.map(1000);

  private final BestEffort reporting = new BestEffort("could not record an executor's crash");
  private final BestEffort counting =
      new BestEffort("could not count an incident, so Spark charges its tasks");

  Incidents(ThisDriver driver) {
    this.driver = driver;
    redactor = new Redactor(driver.spark.getConf());
  }

  /** Makes an incident that says only which application it is in. */
  Incident blank() {
    redactor.addSecretsOf(driver.spark.getConf());
    Incident incident = new Incident();
    incident.applicationId = Text.line(driver.bus.applicationId(), 128);
    incident.applicationName = redactor.line(driver.spark.appName(), 256);
    return incident;
  }

  /**
   * The incident goes through Spark's RPC inbox, so that an executor's own report of the same death
   * comes first if it is already there.
   */
  void sendCrash(Incident incident) {
    crashesInTransit.put(incident.executorId, incident);
    reporting.run(() -> driver.context.send(incident));
  }

  /**
   * Call at stop. A crash that fails the last job would otherwise arrive after the records are
   * closed.
   */
  @SuppressWarnings("FutureReturnValueIgnored") // A dead executor needs no receipt.
  void receiveCrashesInTransit() {
    for (Incident crash : new ArrayList<>(crashesInTransit.values())) {
      receive(new IncidentReport(crash));
    }
  }

  CompletableFuture<Receipt> receive(IncidentReport report) {
    Incident reported = report.incident;
    crashesInTransit.remove(reported.executorId, reported);
    // One death is one incident, whether the executor or the driver reports it first.
    boolean outlivesItsProgram = reported.program != null && !reported.halted;
    if (reported.what().endsExecutor
        && !outlivesItsProgram
        && !reportedDead.add(reported.executorId)) {
      return CompletableFuture.completedFuture(new Receipt(false, null));
    }
    // Each attempt of a task finds the same bad rows.
    if (reported.badRow != null && !driver.badRows.admit(reported)) {
      return CompletableFuture.completedFuture(new Receipt(true, null));
    }
    Incident incident = withDriverDetails(reported);
    incident.jobsThatMayHaveSentRowsTwice = jobsOfStoppedTasks(incident, report.notStopped);
    driver.drains.plan(incident, report, peers());
    String summary = Summary.of(incident);
    // The incident is recorded first, because a ruling may fail a job, and the application may then
    // stop at once.
    boolean recorded = driver.records.add(incident, summary);
    driver.aftermaths.follow(incident);

    Set<Integer> cancelledBefore = driver.policy.jobsBeingCancelled();
    if (driver.spark.isStopped()
        || incident.badRow != null
        || !counting.run(() -> driver.policy.incident(incident, Threads.now()))) {
      // Spark must charge the tasks of an incident that the policy has not counted, or they could
      // run again for ever.
      return CompletableFuture.completedFuture(new Receipt(recorded, null));
    }
    // Spark cancels a job asynchronously. If the executor were removed before that job had ended,
    // the partition would be sent to kill one more.
    long deadline = Threads.now() + driver.settings.evidenceTime;
    CompletableFuture<Boolean> mayAct =
        driver.queue.when(
            () ->
                cancelledBefore.containsAll(driver.policy.jobsBeingCancelled())
                    || Threads.now() >= deadline);
    return mayAct.thenApply(met -> new Receipt(recorded, act(incident, summary)));
  }

  /**
   * Has the incident's tasks run again at no charge. Returns null unless the executor is to drain.
   */
  private @Nullable DrainOrder act(Incident incident, String summary) {
    if (incident.wasForgiven()) {
      return null;
    }
    String executorId = incident.executorId;
    driver.barriers.incident(incident);
    if (incident.stall != null && incident.pythonWorker != null) {
      driver.executors.runAgain(
          executorId, id -> incident.tasks.stream().anyMatch(task -> task.taskId == id), summary);
    }
    if (!incident.halted || driver.spark.isLocal()) {
      return null;
    }
    driver.limitAdjustments.halted(executorId);
    driver.executors.forgetBlocksOf(executorId);
    DrainOrder order = driver.drains.begin(executorId, summary);
    if (order == null) {
      driver.executors.remove(executorId, Incident.EXIT_CODE, summary);
    }
    return order;
  }

  /** The jobs whose last-stage tasks run again for this incident. Null if there are none. */
  private @Nullable List<Integer> jobsOfStoppedTasks(Incident incident, List<Long> notStopped) {
    List<Integer> jobs =
        incident.tasks.stream()
            .filter(task -> !notStopped.contains(task.taskId))
            .map(task -> task.stage)
            .distinct()
            .map(this::jobEndingIn)
            .filter(Objects::nonNull)
            .sorted()
            .collect(toList());
    return jobs.isEmpty()
            || incident.wasATrial()
            || incident.wasForgiven()
            || incident.what() == Incident.Kind.NO_CONTEXT
        ? null
        : jobs;
  }

  private @Nullable Integer jobEndingIn(int stage) {
    return driver.features.get(
        Feature.UNCHARGED_RETRIES, () -> TaskAttempt.jobEndingIn(driver.spark, stage));
  }

  private Incident withDriverDetails(Incident reported) {
    redactor.addSecretsOf(driver.spark.getConf());
    Incident incident =
        reported.completed(
            counting.get(() -> driver.policy.sameFaultAs(reported, Threads.now())),
            this::withDriverDetails,
            reported.tasks.stream()
                .flatMap(task -> driver.policy.jobsUsing(task.stage).stream())
                .distinct()
                .sorted()
                .collect(toList()));
    incident.user = redactor.line(driver.spark.sparkUser(), Incident.Work.FIELD_BYTES);
    incident.trial = driver.settings.halts ? null : true;
    if (driver.policy.faultsOnlyInCompany(incident)) {
      incident.blame = Blamer.ofTasksThatSucceedAlone(incident.blame);
    }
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
        driver.features.get(
            Feature.INPUT_FILES, () -> InputFiles.ofPartition(driver.spark, task.taskId));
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

  private Incident.Work withDriverDetails(Incident.Work work) {
    Option<SparkStageInfo> stage =
        work.callSite == null && !driver.spark.isStopped()
            ? driver.spark.statusTracker().getStageInfo(work.stage)
            : Option.empty();
    return work.completed(
        driver.policy.jobsUsing(work.stage),
        stage.isEmpty() ? null : redactor.line(stage.get().name(), Incident.Work.FIELD_BYTES));
  }

  private List<BlockManagerId> peers() {
    return driver.policy.executors(how -> how != ExecutorState.PARKED).stream()
        .map(status -> status.takesBlocksAt)
        .filter(Objects::nonNull)
        .collect(toList());
  }
}
