package io.gpuguard.executor.evidence;

import io.gpuguard.config.Redactor;
import io.gpuguard.cudf.Cudf;
import io.gpuguard.detect.CudaCode;
import io.gpuguard.detect.Watchdog;
import io.gpuguard.device.Blamer;
import io.gpuguard.device.GpuIdentity;
import io.gpuguard.device.GpuMonitor;
import io.gpuguard.device.Sickness;
import io.gpuguard.executor.evidence.Gathering.Unavailable;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.Health;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Text;
import io.gpuguard.support.Threads;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.SparkConf;
import org.jspecify.annotations.Nullable;

/** Turns a verdict into an incident. The limits here add up to less than 64 KiB of JSON. */
public final class Evidence {

  private static final int LOG_CHARACTERS = 512;
  private static final long CUDA_MILLIS = 200;

  private final SparkConf conf;
  private final String executorId;
  private final String host;
  private final RunningTasks tasks;
  private final BooleanSupplier logVouches;
  private final @Nullable Watchdog watchdog;
  private final GpuIdentity identity;
  private final GpuMonitor monitor;

  private final CoreDump coreDump;
  private final @Nullable Supplier<List<String>> logs;

  public Evidence(
      SparkConf conf,
      String executorId,
      String host,
      RunningTasks tasks,
      BooleanSupplier logVouches,
      @Nullable Watchdog watchdog,
      GpuIdentity identity,
      GpuMonitor monitor,
      CoreDump coreDump,
      @Nullable Supplier<List<String>> logs) {
    this.conf = conf;
    this.executorId = executorId;
    this.host = host;
    this.tasks = tasks;
    this.logVouches = logVouches;
    this.watchdog = watchdog;
    this.identity = identity;
    this.monitor = monitor;
    this.coreDump = coreDump;
    this.logs = logs;
  }

  /** What is known without asking anything that could block. */
  public Incident outline(Verdict verdict) {
    Incident incident = outline(verdict.detection(), verdict.code(), executorId);
    nameCode(incident, verdict.root());
    return incident;
  }

  private Incident outline(Detection detection, int code, String process) {
    Incident incident = new Incident();
    incident.applicationId = Text.line(conf.get("spark.app.id", ""), 128);
    incident.stamp(executorId, process, host);
    incident.detectedBy = detection;
    incident.gpu = monitor.gpu();
    incident.ranTasks = tasks.anyStarted();
    setCodeIfUnknown(incident, code);
    return incident;
  }

  private static void nameCode(Incident incident, @Nullable Failure root) {
    if (incident.cudaCode != null && incident.cudaName == null && root != null) {
      incident.cudaName = Cudf.codeName(root.shows.cudaException());
    }
  }

  public Incident gather(Verdict verdict, long deadline) {
    Incident incident = outline(verdict);
    Gathering pieces = new Gathering(deadline, incident.missing);
    Redactor redactor = new Redactor(conf);
    incident.stall = verdict.stall();
    boolean hang = incident.detectedBy == Detection.HANG || incident.stall != null;
    if (!hang) {
      // First, because it may settle which GPU to ask NVML about.
      Gathering cuda =
          new Gathering(Math.min(deadline, Threads.now() + CUDA_MILLIS), incident.missing);
      cuda.add("probe", this::askCuda, code -> setCodeIfUnknown(incident, code));
      cuda.finish();
    }
    addSurroundings(pieces, incident, redactor);
    pieces.add("coreDump", () -> dumpLocation(redactor), path -> incident.coreDump = path);
    if (!hang) {
      // The watchdog often wins while the task that met the fault is still unwinding.
      verdict.awaitRoot(deadline - (deadline - Threads.now()) / 4, tasks::allFinished);
    }
    incident.detectedBy = verdict.detection();
    incident.cudaFunction = verdict.function();
    Failure root = verdict.root();
    RunningTask reporter = root == null ? null : root.task;
    List<RunningTask> running = tasks.latestFirst();
    if (root != null && root.unstartedStage != null) {
      incident.unstartedStage = root.unstartedStage;
    } else if (!running.isEmpty()) {
      incident.alone = running.size() == 1 && tasks.ranAlone(running.get(0));
    }
    new TaskList(running, reporter, verdict.reachedAt())
        .addTo(incident, pieces, redactor, incident.detectedBy == Detection.HANG);
    if (root != null) {
      pieces.add(
          "exception",
          () -> Stacks.describe(root.shows, redactor, hang ? 1024 : Stacks.MAX_BYTES),
          thrown -> incident.exception = thrown);
    }
    pieces.add("rmm", () -> rmm(root, running), figures -> incident.rmm = figures);
    incident.derivedErrors = verdict.derivedErrors();
    incident.jobsThatMayHaveSentWrongRows =
        hang || logVouches.getAsBoolean() ? null : new ArrayList<>();
    return conclude(incident, pieces);
  }

  /** A worker runs one task at a time, and its context is its own. */
  public Incident gather(WorkerFault fault, @Nullable String stall, boolean ended, long deadline) {
    fault.nameGpu(identity);
    Incident.Thrown thrown = fault.exception;
    Incident incident =
        outline(
            stall != null ? Detection.STALL : fault.detection(),
            fault.code(),
            executorId + "-python" + (fault.caught ? fault.process : fault.worker));
    incident.id = Objects.toString(fault.incidentId, incident.id);
    incident.badRow = fault.badRow;
    Redactor redactor = new Redactor(conf);
    incident.pythonWorker = new Incident.Worker();
    incident.pythonWorker.pid = fault.worker;
    incident.pythonWorker.ended = ended && !fault.forgiven;
    incident.pythonWorker.forgiven = fault.forgiven ? true : null;
    incident.pythonWorker.startedByJvmTask = fault.isUnderPython() ? null : true;
    if (fault.process != fault.worker || !fault.isUnderPython()) {
      incident.pythonWorker.childPid = (long) fault.process;
      incident.pythonWorker.childCommand = redactor.line(fault.command(), 200);
    }
    incident.exit = fault.exit();
    incident.stall = stall;
    incident.cudaFunction = fault.function();
    boolean mayHaveReturned =
        incident.cudaCode != null
            && fault.startError == 0
            && !fault.caught
            && !(ended && fault.logIsComplete());
    incident.jobsThatMayHaveSentWrongRows = mayHaveReturned ? new ArrayList<>() : null;
    Gathering pieces = new Gathering(deadline, incident.missing);
    addSurroundings(pieces, incident, redactor);
    List<RunningTask> own = tasks.latestFirst();
    own.removeIf(task -> !Objects.equals(fault.taskId, task.context.taskAttemptId()));
    incident.alone = own.isEmpty() ? null : true;
    new TaskList(own, thrown == null || own.isEmpty() ? null : own.get(0), Threads.now())
        .addTo(incident, pieces, redactor, false);
    if (thrown != null) {
      pieces.add(
          "exception", () -> Stacks.redacted(thrown, redactor), safe -> incident.exception = safe);
    }
    conclude(incident, pieces);
    incident.tasks.forEach(fault::addRowsTo);
    if (fault.badRow != null) {
      // Other tasks' failures may have quoted the row.
      incident.recentLogs = new ArrayList<>();
    }
    return incident;
  }

  private void addSurroundings(Gathering pieces, Incident incident, Redactor redactor) {
    // It stands if NVML no longer answers.
    Sickness known = monitor.sickness();
    incident.health = known != null && known.isOf(monitor.gpu()) ? known.health : null;
    pieces.add("health", this::health, health -> incident.health = health);
    pieces.add(
        "mps", () -> Blamer.isUnderMps(System.getenv()) ? true : null, mps -> incident.mps = mps);
    pieces.add(
        "applicationName",
        () -> redactor.line(conf.get("spark.app.name", ""), 256),
        name -> incident.applicationName = name);
    pieces.add("recentLogs", () -> recentLogs(redactor), lines -> incident.recentLogs = lines);
  }

  private Incident conclude(Incident incident, Gathering pieces) {
    pieces.finish();
    if (incident.mps != null && incident.alone != null) {
      // It shared its faults with the server's other clients.
      incident.alone = false;
    }
    incident.gpu = monitor.gpu();
    incident.blame = Blamer.judge(incident);
    return incident;
  }

  private static void setCodeIfUnknown(Incident incident, int number) {
    if (incident.cudaCode == null && number > 0) {
      CudaCode code = CudaCode.of(number);
      incident.cudaCode = number;
      incident.cudaName = code == null ? null : code.cudaName;
    }
  }

  private @Nullable String dumpLocation(Redactor redactor) throws IOException {
    String path = coreDump.location();
    return path == null ? null : redactor.line(path, 512);
  }

  private List<String> recentLogs(Redactor redactor) throws Unavailable {
    if (logs == null) {
      throw new Unavailable("the executor does not log through Log4j 2");
    }
    return logs.get().stream()
        .map(
            line ->
                Text.line(
                    StringUtils.abbreviate(redactor.redact(line), LOG_CHARACTERS),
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

  /** A typed verdict had no probe, which knows the device and the codes that cuDF's enum lacks. */
  private int askCuda() {
    AtomicInteger code = new AtomicInteger();
    if (watchdog != null) {
      watchdog.check(code::set);
      identity.contextsOn(watchdog.cuda, watchdog.devices());
    }
    return code.get();
  }

  private Health health() throws Unavailable {
    Health health = monitor.health();
    if (health == null) {
      throw new Unavailable(monitor.nvmlState());
    }
    return health;
  }
}
