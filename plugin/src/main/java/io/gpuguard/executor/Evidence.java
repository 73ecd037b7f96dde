package io.gpuguard.executor;

import io.gpuguard.cudf.Cudf;
import io.gpuguard.device.Blamer;
import io.gpuguard.device.CudaCode;
import io.gpuguard.device.DeviceEvidence;
import io.gpuguard.executor.EvidenceCollector.Unavailable;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Health;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Text;
import io.gpuguard.support.Threads;
import io.gpuguard.task.Failure;
import io.gpuguard.task.RunningTask;
import io.gpuguard.task.Stacks;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.apache.commons.lang3.ObjectUtils;
import org.apache.commons.lang3.StringUtils;
import org.jspecify.annotations.Nullable;

/** Turns a verdict into an incident. The limits here add up to less than 64 KiB of JSON. */
final class Evidence {

  private static final int LOG_CHARACTERS = 512;
  private static final int COMMAND_BYTES = 200;
  private static final long CUDA_MILLIS = 200;

  private final ThisExecutor executor;

  private final @Nullable Supplier<List<String>> logs;

  Evidence(ThisExecutor executor, @Nullable Supplier<List<String>> logs) {

    this.executor = executor;

    this.logs = logs;
  }

  /** Returns an incident with only what is known without any call that could block. */
  Incident outline(Verdict verdict) {
    Incident incident = new Incident();
    incident.detectedBy = verdict.detection;
    outline(incident, verdict.code, executor.id);
    Failure root = verdict.root;
    if (incident.cudaCode != null && incident.cudaName == null && root != null) {
      incident.cudaName = Cudf.codeName(root.shows.cudaException());
    }
    return incident;
  }

  private void outline(Incident incident, int code, String process) {
    incident.applicationId = Text.line(executor.conf.get("spark.app.id", ""), 128);
    incident.stamp(executor.id, process, executor.host);

    incident.gpu = executor.monitor.gpu();
    incident.ranTasks = executor.tasks.anyStarted();
    setCodeIfUnknown(incident, code);
  }

  /** For a fault that halts the executor, or would. */
  Incident gather(Verdict verdict, long deadline) {
    Incident incident = outline(verdict);
    incident.stall = verdict.stall;
    if (!isStuck(incident) && verdict.programIncident == null) {
      // CUDA is asked first, because its answer may settle which GPU to ask NVML about.
      EvidenceCollector cuda =
          new EvidenceCollector(Math.min(deadline, Threads.now() + CUDA_MILLIS), incident.missing);
      cuda.add("probe", this::askCuda, code -> setCodeIfUnknown(incident, code));
      cuda.finish();
    }
    EvidenceCollector pieces = begin(incident, deadline);
    addOwnFault(verdict, incident, pieces, deadline);
    return finish(incident, pieces);
  }

  /**
   * Completes what a Python process's record shows. A worker runs one task at a time, and its
   * context is its own.
   */
  Incident gatherForAWorker(Incident incident, long deadline) {
    Incident.Worker worker = Objects.requireNonNull(incident.pythonWorker);
    String chosenId = incident.id;
    int code = ObjectUtils.defaultIfNull(incident.cudaCode, 0);
    incident.cudaCode = null;
    outline(
        incident,
        code,
        executor.id + "-python" + ObjectUtils.defaultIfNull(worker.childPid, worker.pid));
    incident.id = StringUtils.defaultIfEmpty(chosenId, incident.id);
    List<Incident.Task> rows = incident.tasks;
    List<RunningTask> own = executor.tasks.latestFirst();
    own.removeIf(task -> rows.isEmpty() || rows.get(0).taskId != task.id);
    incident.tasks = new ArrayList<>();
    incident.alone = own.isEmpty() ? null : true;
    EvidenceCollector pieces = begin(incident, deadline);
    RunningTask reporter = incident.exception == null || own.isEmpty() ? null : own.get(0);
    new TaskList(own, reporter, Threads.now()).addTo(incident, pieces, executor.redactor, false);
    if (worker.childCommand != null) {
      worker.childCommand = executor.redactor.line(worker.childCommand, COMMAND_BYTES);
    }
    addRedacted(incident.exception, incident, pieces);
    finish(incident, pieces);
    for (Incident.Task task : incident.tasks) {
      task.firstRow = rows.get(0).firstRow;
      task.lastRow = rows.get(0).lastRow;
    }
    if (incident.badRow != null) {
      // Other tasks' failures may have quoted the row.
      incident.recentLogs = new ArrayList<>();
    }
    return incident;
  }

  /**
   * Asks for what every incident has. The caller adds what is particular to the process that
   * faulted.
   */
  private EvidenceCollector begin(Incident incident, long deadline) {
    executor.redactor.addSecretsOf(executor.conf);
    EvidenceCollector pieces = new EvidenceCollector(deadline, incident.missing);
    // The last reading is kept if NVML no longer answers.
    DeviceEvidence known = executor.monitor.deviceEvidence();
    incident.health = known != null && known.isOf(executor.monitor.gpu()) ? known.health : null;
    pieces.add("health", this::health, health -> incident.health = health);
    pieces.add(
        "mps", () -> Blamer.isUnderMps(System.getenv()) ? true : null, mps -> incident.mps = mps);
    pieces.add(
        "applicationName",
        () -> executor.redactor.line(executor.conf.get("spark.app.name", ""), 256),
        name -> incident.applicationName = name);
    pieces.add("recentLogs", this::recentLogs, lines -> incident.recentLogs = lines);
    return pieces;
  }

  private Incident finish(Incident incident, EvidenceCollector pieces) {
    pieces.finish();
    if (incident.mps != null && incident.alone != null) {
      // Under MPS, a fault of any client of the server reaches this process too.
      incident.alone = false;
    }
    incident.gpu = executor.monitor.gpu();
    incident.blame = Blamer.judge(incident);
    return incident;
  }

  private void addRedacted(
      Incident.@Nullable Thrown raw, Incident incident, EvidenceCollector pieces) {
    incident.exception = null;
    pieces.add(
        "exception",
        () -> raw == null ? null : Stacks.redacted(raw, executor.redactor),
        safe -> incident.exception = safe);
  }

  private static boolean isStuck(Incident incident) {
    return incident.detectedBy == Detection.HANG || incident.stall != null;
  }

  private void addOwnFault(
      Verdict verdict, Incident incident, EvidenceCollector pieces, long deadline) {
    boolean stuck = isStuck(incident);
    pieces.add("coreDump", this::dumpLocation, path -> incident.coreDump = path);
    if (!stuck) {
      // The watchdog often finds the fault while the task that met it is still throwing its
      // exception.
      verdict.awaitRoot(deadline - (deadline - Threads.now()) / 4, executor.tasks::allFinished);
    }
    incident.detectedBy = verdict.detection;
    incident.cudaFunction = verdict.function;
    Failure root = verdict.root;
    List<RunningTask> running = executor.tasks.latestFirst();
    if (root != null && root.unstartedStage != null) {
      incident.unstartedStage = root.unstartedStage;
    } else if (!running.isEmpty()) {
      incident.alone = running.size() == 1 && executor.tasks.ranAlone(running.get(0));
    }
    new TaskList(running, root == null ? null : root.task, verdict.reachedAt)
        .addTo(incident, pieces, executor.redactor, incident.detectedBy == Detection.HANG);
    if (root != null) {
      pieces.add(
          "exception",
          () -> Stacks.describe(root.shows, executor.redactor, stuck ? 1024 : Stacks.MAX_BYTES),
          thrown -> incident.exception = thrown);
    }
    pieces.add("rmm", () -> rmm(root, running), figures -> incident.rmm = figures);
    incident.derivedErrors = verdict.derivedErrors();
    incident.jobsThatMayHaveSentWrongRows =
        stuck || executor.heldEveryFailingCall() ? null : new ArrayList<>();
    Incident found = verdict.programIncident;
    if (found != null && found.program != null) {
      incident.program = found.program;
      incident.program.command = executor.redactor.line(found.program.command, COMMAND_BYTES);
      incident.jobsThatMayHaveSentWrongRows = found.jobsThatMayHaveSentWrongRows;
      addRedacted(found.exception, incident, pieces);
    }
  }

  private static void setCodeIfUnknown(Incident incident, int number) {
    if (incident.cudaCode == null && number > 0) {
      CudaCode code = CudaCode.of(number);
      incident.cudaCode = number;
      incident.cudaName = code == null ? null : code.cudaName;
    }
  }

  private @Nullable String dumpLocation() throws IOException {
    String path = executor.coreDump.location();
    return path == null ? null : executor.redactor.line(path, 512);
  }

  private List<String> recentLogs() throws Unavailable {
    if (logs == null) {
      throw new Unavailable("the executor does not log through Log4j 2");
    }
    return logs.get().stream()
        .map(
            line ->
                Text.line(
                    StringUtils.abbreviate(executor.redactor.redact(line), LOG_CHARACTERS),
                    3 * LOG_CHARACTERS))
        .collect(Collectors.toList());
  }

  private static Incident.Rmm rmm(@Nullable Failure root, List<RunningTask> running)
      throws ReflectiveOperationException, Unavailable {
    Set<ClassLoader> loaders = new LinkedHashSet<>();
    Throwable thrown = root == null ? null : root.shows.cudaException();
    if (thrown != null) {
      loaders.add(thrown.getClass().getClassLoader());
    }
    running.forEach(task -> loaders.add(task.thread.getContextClassLoader()));
    loaders.add(Evidence.class.getClassLoader());
    loaders.removeIf(Objects::isNull);
    Cudf.RmmUsage usage = Cudf.rmm(loaders);
    if (usage == null) {
      throw new Unavailable("the job has not initialised RMM");
    }
    Incident.Rmm figures = new Incident.Rmm();
    figures.allocatedBytes = usage.allocatedBytes;
    figures.peakBytes = usage.peakBytes;
    return figures;
  }

  /**
   * A verdict from cuDF's exception had no probe. The probe can name the device, and the codes that
   * cuDF's enum lacks.
   */
  private int askCuda() {
    AtomicInteger code = new AtomicInteger();
    if (executor.watchdog != null) {
      executor.identity.contextsOn(
          executor.watchdog.cuda,
          executor.watchdog.check(code::set)
              ? executor.watchdog.devices()
              : executor.watchdog.findDevices());
    }
    return code.get();
  }

  private Health health() throws Unavailable {
    Health health = executor.monitor.health();
    if (health == null) {
      throw new Unavailable(executor.monitor.nvmlState());
    }
    return health;
  }
}
