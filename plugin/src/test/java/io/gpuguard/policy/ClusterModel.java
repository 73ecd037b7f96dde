package io.gpuguard.policy;

import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toSet;
import static org.assertj.core.api.Assertions.fail;

import io.gpuguard.executor.ExecutorModel;
import io.gpuguard.executor.ExecutorModel.Attempt;
import io.gpuguard.policy.ModelJob.Code;
import io.gpuguard.policy.ModelJob.Task;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.ExecutorStatus.Duty;
import io.gpuguard.protocol.Suspect;
import io.gpuguard.record.Blame;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.Samples;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.Random;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;

/**
 * A shared Spark cluster around the real policy, and the executors' real rule for admitting tasks.
 */
final class ClusterModel extends Rig {
  static final long STEP = 250;
  static final int SLOWEST_LAUNCH = 6000;

  enum Hardware {
    GOOD,
    CONVICTED_BY_NVML,
    SICK_AT_START,
    // These leave no evidence.
    /** It faults ten times as often as its jobs' own races, or else in one try of ten. */
    FLAKY,
    FAULTS_EVERY_TASK,
    FAILS_EVERY_TASK,
    LOST_IN_MID_JOB,
    DIES_UNUSED
  }

  enum Identity {
    UUID,
    ADDRESS,
    NEW_POD_EACH_TIME,
    NONE
  }

  /** Where executors come and go, on one GPU. */
  private final class Place {
    final int gpu;
    String id;
    ExecutorModel<Task> executor;
    boolean started;
    long launchAt = random.nextInt(SLOWEST_LAUNCH);
    long backgroundFaultAt;

    Place(int gpu) {
      this.gpu = gpu;
    }
  }

  final Random random;
  final List<ModelJob> jobs = new ArrayList<>();
  final Set<Integer> quarantinedGpus = new TreeSet<>();
  Hardware[] gpus;
  Identity identity = Identity.UUID;
  int cores = 1;

  /** The chance that an executor's first task faults, as on a race in a library's start. */
  double coldRaciness;

  boolean mps;
  boolean drains;
  double dropRate;
  boolean cancellingFails;

  int[] lostOn;
  int incidents;
  long longestWait;

  /**
   * How long, in all, a task that had not failed twice waited for a slot that the plugin kept
   * empty, before any fault or quarantine.
   */
  long innocentWait;

  private final List<Place> places = new ArrayList<>();
  private final List<ModelJob> active = new ArrayList<>();
  private int submitted;

  ClusterModel(Random random, Object... settings) {
    super(settings);
    this.random = random;
  }

  ClusterModel withGpus(int count, int executorsOnEach) {
    gpus = new Hardware[count];
    lostOn = new int[count];
    Arrays.fill(gpus, Hardware.GOOD);
    for (int i = 0; i < count * executorsOnEach; i++) {
      places.add(new Place(i % count));
    }
    return this;
  }

  /** Jobs must be added in the order of their submission. */
  ModelJob addJob(long after) {
    ModelJob job = new ModelJob(jobs.size());
    job.submittedAt =
        (jobs.isEmpty() ? SLOWEST_LAUNCH + STEP : jobs.get(jobs.size() - 1).submittedAt) + after;
    jobs.add(job);
    return job;
  }

  /** Until every job has ended, or else the condition holds. */
  void run(BooleanSupplier enough) {
    while ((submitted < jobs.size() || !active.isEmpty()) && !enough.getAsBoolean()) {
      now += STEP;
      while (submitted < jobs.size() && now >= jobs.get(submitted).submittedAt) {
        submit(jobs.get(submitted++));
      }
      new ArrayList<>(active).forEach(this::advance);
      Collections.shuffle(places, random);
      places.forEach(this::advance);
      if (random.nextInt(4) == 0) {
        policy.tick(now);
      }
      if (random.nextInt(60) == 0) {
        pass(0);
      }
    }
  }

  private void announce(Runnable event) {
    if (random.nextDouble() >= dropRate) {
      event.run();
    }
  }

  private void submit(ModelJob job) {
    job.active = true;
    active.add(job);
    job.resubmit();
    announce(
        () -> policy.jobStarted(job.id, job.tasks().map(task -> task.stage).collect(toSet()), now));
  }

  private void advance(ModelJob job) {
    String cancelled =
        job.stages.stream()
            .map(stage -> cancelledStages.get(stage.get(0).stage))
            .filter(Objects::nonNull)
            .findFirst()
            .orElse(cancelledJobs.get(job.id));
    if (job.ending == null) {
      job.ending =
          now >= job.abandonedAt ? "abandoned" : cancellingFails ? aborted.get(job.id) : cancelled;
    }
    if (job.ending != null) {
      job.active = false;
      active.remove(job);
      announce(() -> policy.jobEnded(job.id, now));
    }
  }

  private void advance(Place place) {
    if (place.id != null && !live.containsKey(place.id)) {
      replace(place, false);
    }
    if (place.id == null && now >= place.launchAt) {
      launch(place);
    } else if (place.id != null && !place.started) {
      ExecutorStatus status = live.get(place.id);
      status.starting = true;
      place.started = policy.status(status, now) == Duty.WORK;
      status.starting = false;
      if (place.started && gpus[place.gpu] == Hardware.DIES_UNUSED) {
        halt(place, null);
      }
    } else if (place.id != null) {
      offer(place);
      work(place);
    }
  }

  private void launch(Place place) {
    String uuid = identity == Identity.UUID ? "GPU-" + place.gpu : null;
    Gpu gpu = identity == Identity.NONE ? null : Gpu.of(uuid, null, null, "" + place.gpu);
    place.executor = new ExecutorModel<>(settings.isolationMaxWait);
    place.backgroundFaultAt = Long.MAX_VALUE;
    place.started = false;
    place.id =
        launch(
            identity == Identity.NEW_POD_EACH_TIME ? "pod-" + now : "host",
            gpu,
            gpus[place.gpu] == Hardware.SICK_AT_START ? "sick" : null);
  }

  /** Jobs share the slots fairly. */
  private void offer(Place place) {
    while (place.executor.attempts.size() < cores) {
      Predicate<Task> mayRunHere = task -> mayRun(place.id, task.stage, task.index);
      List<ModelJob> waiting =
          active.stream()
              .filter(one -> !one.pending.isEmpty() && one.ending == null)
              .collect(toList());
      ModelJob job =
          waiting.stream()
              .filter(one -> takesTasks(place.id) && one.pending.stream().anyMatch(mayRunHere))
              .min(Comparator.comparingInt(one -> one.running))
              .orElse(null);
      if (job == null) {
        boolean wronged =
            incidents == 0
                && announced.isEmpty()
                && waiting.stream()
                    .flatMap(one -> one.pending.stream())
                    .anyMatch(task -> task.tries < 2);
        innocentWait += wronged ? STEP : 0;
        return;
      }
      Task task = job.pending.stream().filter(mayRunHere).findFirst().get();
      job.pending.remove(task);
      if (!job.canFetch(task)) {
        job.resubmit();
        continue;
      }
      task.on = place.id;
      job.running++;
      long taskId = nextTaskId();
      announce(() -> policy.taskStarted(place.id, task.stage, task.index, taskId, now));
      // A cold executor is slow to deserialise a task, and slow to run it.
      int slowness = place.executor.ranTasks ? 1 : 1500;
      Attempt<Task> attempt =
          new Attempt<>(
              task, task.tries++, now + random.nextInt(slowness), random.nextInt(slowness));
      boolean first = !place.executor.ranTasks && place.executor.attempts.isEmpty();
      double luck = random.nextDouble();
      attempt.luck = first && luck < coldRaciness ? -1 : luck;
      place.executor.attempts.add(attempt);
    }
  }

  private void work(Place place) {
    if (now >= place.backgroundFaultAt) {
      halt(place, null);
      return;
    }
    for (Attempt<Task> attempt : new ArrayList<>(place.executor.attempts)) {
      Task task = attempt.task;
      if (now < attempt.arrivesAt) {
        continue;
      }
      Suspect suspect = attempt.number > 0 ? policy.suspect(task.stage, task.index) : Suspect.NONE;
      if (task.code == Code.FAILS_TO_DESERIALISE) {
        halt(place, task);
        return;
      } else if (!place.executor.admit(attempt, suspect, !task.job.active, now)) {
        longestWait = Math.max(longestWait, now - attempt.arrivesAt);
      } else if (attempt.progress(now) >= task.faultPoint && fails(attempt, gpus[place.gpu])) {
        end(place, attempt);
        fail(place.id, task.stage, task.index, attempt.ran(now));
        task.job.retry(task, true);
      } else if (attempt.progress(now) >= task.faultPoint && faults(attempt, gpus[place.gpu])) {
        halt(place, task);
        return;
      } else if (attempt.progress(now) >= task.length) {
        end(place, attempt);
        task.job.succeeded(task);
        announce(() -> policy.taskSucceeded(place.id, task.stage, task.index, now));
        if (task.code == Code.KILLS_AFTER_SUCCESS) {
          place.backgroundFaultAt = Math.min(place.backgroundFaultAt, now + random.nextInt(700));
        }
      }
    }
  }

  private void end(Place place, Attempt<Task> attempt) {
    place.executor.end(attempt, now);
    attempt.task.job.running--;
  }

  private boolean fails(Attempt<Task> attempt, Hardware gpu) {
    Code code = attempt.task.code;
    return code == Code.FAILS
        || (code == Code.FAILS_ONCE && attempt.number == 0)
        || gpu == Hardware.FAILS_EVERY_TASK
        || (gpu == Hardware.LOST_IN_MID_JOB && now > 3 * SLOWEST_LAUNCH);
  }

  private boolean faults(Attempt<Task> attempt, Hardware gpu) {
    Code code = attempt.task.code;
    double raciness = attempt.task.job.raciness;
    return code == Code.FAULTS
        || code == Code.NEEDS_A_NEWER_DRIVER
        || (code == Code.FAULTS_ONCE && attempt.number == 0)
        || gpu == Hardware.CONVICTED_BY_NVML
        || gpu == Hardware.FAULTS_EVERY_TASK
        || attempt.luck < (gpu != Hardware.FLAKY ? raciness : raciness > 0 ? 10 * raciness : 0.1);
  }

  /** The cause is null for a fault in the background. Under MPS it ends all the GPU's clients. */
  private void halt(Place place, Task cause) {
    List<Place> clients =
        places.stream()
            .filter(
                p ->
                    mps
                        && p != place
                        && p.gpu == place.gpu
                        && p.id != null
                        && live.containsKey(p.id)
                        && p.executor.ranTasks)
            .collect(toList());
    clients.add(place);
    Collections.shuffle(clients, random);
    clients.forEach(client -> report(client, client == place ? cause : null));
  }

  private void report(Place place, Task cause) {
    if (!live.containsKey(place.id)) {
      return;
    }
    List<Attempt<Task>> running = place.executor.running();
    // Errors are asynchronous: any task may be the one that reports, or none.
    Collections.shuffle(running, random);
    boolean unstarted = cause != null && cause.code == Code.FAILS_TO_DESERIALISE;
    boolean reported = !unstarted && !running.isEmpty() && random.nextInt(3) > 0;
    Incident incident = Samples.incident(place.id, -1);
    for (Attempt<Task> attempt : running) {
      Incident.Task task = new Incident.Task();
      task.stage = attempt.task.stage;
      task.partition = attempt.task.index;
      task.reporter = reported && incident.tasks.isEmpty();
      task.ranMillis = attempt.ran(now);
      incident.tasks.add(task);
    }
    incident.host = live.get(place.id).host;
    incident.gpu = live.get(place.id).gpu;
    incident.ranTasks = place.executor.ranTasks;
    incident.alone = !unstarted && !mps && place.executor.isAlone();
    incident.unstartedStage = unstarted ? cause.stage : null;
    incident.blame.target =
        cause != null && cause.code == Code.NEEDS_A_NEWER_DRIVER
            ? Blame.Target.HOST
            : incident.blame.target;
    incidents++;
    lostOn[place.gpu]++;
    report(gpus[place.gpu] == Hardware.CONVICTED_BY_NVML ? hardware(incident) : incident);
    replace(place, drains);
  }

  private void replace(Place place, boolean drained) {
    for (Attempt<Task> attempt : place.executor.attempts) {
      attempt.task.job.running--;
      attempt.task.job.retry(attempt.task, false);
    }
    active.stream().filter(job -> !drained).forEach(job -> job.loseOutputsOf(place.id));
    place.id = null;
    place.launchAt = now + 500 + random.nextInt(SLOWEST_LAUNCH);
  }

  @Override
  public List<Stage> stages() {
    return !readable
        ? null
        : active.stream()
            .map(job -> stage(job.stage(), job.id, 0, 1, job.running))
            .collect(toList());
  }

  @Override
  public boolean isAtWork(String executorId) {
    return places.stream().anyMatch(p -> executorId.equals(p.id) && !p.executor.attempts.isEmpty());
  }

  @Override
  public void announce(Quarantine record, Long term) {
    super.announce(record, term);
    if (record.kind.equals(Quarantine.QUARANTINE)) {
      quarantinedGpus.add(Integer.valueOf(record.gpu.address));
    }
  }
}
