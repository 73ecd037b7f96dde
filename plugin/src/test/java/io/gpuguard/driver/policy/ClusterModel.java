package io.gpuguard.driver.policy;

import io.gpuguard.executor.isolation.ExecutorModel;
import io.gpuguard.executor.isolation.ExecutorModel.Attempt;
import io.gpuguard.incident.Blame;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.incident.Samples;
import io.gpuguard.protocol.Suspect;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * A shared Spark cluster that retries for ever, drawn from a seed, around the real policy and the
 * executors' real rule for admitting tasks. Job and stage have the same number.
 */
final class ClusterModel extends Rig {
  static final long STEP = 250;
  private static final int SLOWEST_LAUNCH = 6000;

  enum Hardware {
    GOOD,
    CONVICTED_BY_NVML,
    SICK_AT_START,
    // These leave no evidence.
    FLAKY,
    SILENTLY_BAD,
    DIES_UNUSED,
    BUSY
  }

  enum Code {
    GOOD,
    FAULTS_ONCE,
    // These are bad.
    FAULTS,
    KILLS_AFTER_SUCCESS,
    FAILS_TO_DESERIALISE,
    LOOKS_LIKE_HARDWARE
  }

  enum Identity {
    UUID,
    ADDRESS,
    NEW_POD_EACH_TIME,
    NONE
  }

  final class Job {
    final int id = jobs.size();
    final long submittedAt = SLOWEST_LAUNCH + STEP * random.nextInt(60);
    final long abandonedAt = random.nextInt(8) == 0 ? submittedAt + random.nextInt(9000) : -1;

    /** Until the stage is done, its finished tasks are lost with their executor. */
    final boolean shuffles = random.nextBoolean();

    final List<Task> tasks = new ArrayList<>();
    boolean active;
    String ending;
  }

  final class Task {
    final Job job;
    final Partition partition;
    final Code code = random.nextInt(6) == 0 ? pick(random, Code.values()) : Code.GOOD;
    final long length = pick(random, 250, 500, 1000, 12_000, 30_000);
    final long faultPoint = (long) (random.nextDouble() * length);
    int attempts;
    boolean done;

    /** The executor that has it, or its output. Null while it is pending. */
    Place place;

    Task(Job job) {
      this.job = job;
      partition = new Partition(job.id, job.tasks.size());
    }
  }

  /** Where executors come and go, on one GPU. */
  private final class Place {
    final int gpu;
    String id;
    ExecutorModel<Task> executor;
    long launchAt = random.nextInt(SLOWEST_LAUNCH);
    long backgroundFaultAt;

    Place(int gpu) {
      this.gpu = gpu;
    }
  }

  final Hardware[] gpus;
  final Identity identity;
  final List<Job> jobs = new ArrayList<>();
  final Set<Integer> quarantinedGpus = new HashSet<>();

  /** Those of executors that had a task. The rest take nothing from any job. */
  int incidents;

  long longestWait;
  private final Random random;
  private final List<Place> places = new ArrayList<>();
  private final int cores;
  private final double dropRate;
  private final boolean cancellingFails;

  static ClusterModel of(int seed) {
    Random random = new Random(seed * 7919L);
    return new ClusterModel(random, pick(random, Identity.UUID, pick(random, Identity.values())));
  }

  private ClusterModel(Random random, Identity identity) {
    super(
        "spark.master",
        identity == Identity.NEW_POD_EACH_TIME ? "k8s://" : "yarn",
        "maxIncidentsPerPartition",
        pick(random, 1, 2, 3, 4, 4, 4, 5),
        "isolation.maxWait",
        pick(random, "0", "3s", "5min", "5min", "5min"),
        "quarantine.enabled",
        random.nextInt(6) > 0,
        "quarantine.timeout",
        pick(random, "1s", "30s", "1h", "1h"),
        "quarantine.waitForGpu",
        "60s");
    this.random = random;
    this.identity = identity;
    cores = 1 + random.nextInt(5);
    dropRate = pick(random, 0.0, 0.0, 0.3);
    cancellingFails = random.nextInt(5) == 0;
    gpus = new Hardware[1 + random.nextInt(4)];
    Arrays.setAll(
        gpus, i -> random.nextInt(3) == 0 ? pick(random, Hardware.values()) : Hardware.GOOD);
    for (int i = gpus.length * pick(random, 1, 1, 2); i > 0; i--) {
      places.add(new Place(i % gpus.length));
    }
    for (int j = random.nextInt(4); j >= 0; j--) {
      Job job = new Job();
      for (int t = random.nextInt(6); t >= 0; t--) {
        job.tasks.add(new Task(job));
      }
      jobs.add(job);
    }
  }

  @SafeVarargs
  private static <T> T pick(Random random, T... options) {
    return options[random.nextInt(options.length)];
  }

  void step() {
    now += STEP;
    jobs.forEach(this::advance);
    Collections.shuffle(places, random);
    places.forEach(this::advance);
    if (random.nextInt(4) == 0) {
      pass(0);
    }
  }

  private void announce(Runnable event) {
    if (random.nextDouble() >= dropRate) {
      event.run();
    }
  }

  private void advance(Job job) {
    if (job.ending == null && !job.active && now >= job.submittedAt) {
      job.active = true;
      announce(() -> job(job.id, job.id));
    }
    if (!job.active) {
      return;
    }
    String cancelled = cancelledStages.getOrDefault(job.id, cancelledJobs.get(job.id));
    job.ending = cancellingFails ? aborted.get(job.id) : cancelled;
    if (job.ending == null && job.abandonedAt > 0 && now >= job.abandonedAt) {
      job.ending = "abandoned";
    } else if (job.ending == null && job.tasks.stream().allMatch(task -> task.done)) {
      job.ending = "success";
    }
    if (job.ending != null) {
      job.active = false;
      announce(() -> policy.jobEnded(job.id));
    }
  }

  private void advance(Place place) {
    if (place.id != null && !live.containsKey(place.id)) {
      replace(place);
    }
    if (place.id == null) {
      if (now >= place.launchAt) {
        start(place);
      }
      return;
    }
    List<Task> pending = new ArrayList<>();
    jobs.stream().filter(job -> job.active).forEach(job -> pending.addAll(job.tasks));
    pending.removeIf(task -> task.place != null || task.done);
    Collections.shuffle(pending, random);
    for (Task task : pending) {
      if (!parked.contains(place.id) && place.executor.attempts.size() < cores) {
        send(task, place);
      }
    }
    work(place);
  }

  private void start(Place place) {
    boolean pods = identity == Identity.NEW_POD_EACH_TIME;
    String uuid = identity == Identity.UUID ? "GPU-" + place.gpu : null;
    Gpu gpu = identity == Identity.NONE ? null : Gpu.of(uuid, null, null, "" + place.gpu);
    String sickness = gpus[place.gpu] == Hardware.SICK_AT_START ? "sick" : null;
    place.executor = new ExecutorModel<>(settings.isolationMaxWait);
    place.backgroundFaultAt = Long.MAX_VALUE;
    place.id = launch(pods ? "pod-" + now : "host", gpu, sickness);
    if (gpus[place.gpu] == Hardware.DIES_UNUSED && !parked.contains(place.id)) {
      halt(place, null);
    }
  }

  private void send(Task task, Place place) {
    int attempt = task.attempts++;
    task.place = place;
    announce(() -> policy.taskStarted(place.id, task.partition, attempt, now));
    // A cold executor is slow to deserialise a task, and slow to run it.
    int slowness = place.executor.ranTasks ? 1 : 1500;
    place.executor.attempts.add(
        new Attempt<>(task, attempt, now + random.nextInt(slowness), random.nextInt(slowness)));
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
      Suspect suspect = attempt.number > 0 ? policy.suspect(task.partition) : null;
      if (task.code == Code.FAILS_TO_DESERIALISE) {
        halt(place, task);
        return;
      } else if (!place.executor.admit(attempt, suspect, !task.job.active, now)) {
        longestWait = Math.max(longestWait, now - attempt.arrivesAt);
      } else if (attempt.progress(now) >= task.faultPoint && faults(attempt, gpus[place.gpu])) {
        halt(place, task);
        return;
      } else if (attempt.progress(now) >= task.length) {
        place.executor.end(attempt, now);
        task.done = true;
        announce(() -> policy.taskSucceeded(place.id, task.partition, now));
        if (task.code == Code.KILLS_AFTER_SUCCESS) {
          place.backgroundFaultAt = Math.min(place.backgroundFaultAt, now + random.nextInt(700));
        }
      }
    }
  }

  private boolean faults(Attempt<Task> attempt, Hardware gpu) {
    Code code = attempt.task.code;
    return code == Code.FAULTS
        || code == Code.LOOKS_LIKE_HARDWARE
        || (code == Code.FAULTS_ONCE && attempt.number == 0)
        || (gpu != Hardware.GOOD && (gpu != Hardware.FLAKY || random.nextInt(20) == 0));
  }

  /** The cause is null for a fault in the background. */
  private void halt(Place place, Task cause) {
    List<Attempt<Task>> running = place.executor.running();
    // Errors are asynchronous: any task may be the one that reports, or none.
    Collections.shuffle(running, random);
    boolean unstarted = cause != null && cause.code == Code.FAILS_TO_DESERIALISE;
    boolean reported = !unstarted && !running.isEmpty() && random.nextInt(3) > 0;
    Incident incident = Samples.incident(place.id, -1);
    for (Attempt<Task> attempt : running) {
      Incident.Task task = new Incident.Task();
      task.stage = attempt.task.partition.stage;
      task.partition = attempt.task.partition.index;
      task.reporter = reported && incident.tasks.isEmpty();
      task.ranMillis = attempt.ran(now);
      incident.tasks.add(task);
    }
    incident.host = live.get(place.id).host;
    incident.gpu = live.get(place.id).gpu;
    incident.ranTasks = place.executor.ranTasks;
    incident.alone = !unstarted && place.executor.isAlone();
    incident.detectedBy = reported || unstarted ? Detection.PROBE : Detection.WATCHDOG;
    incident.unstartedStage = unstarted ? cause.partition.stage : null;
    incident.blame.bystander = gpus[place.gpu] == Hardware.BUSY;
    if (gpus[place.gpu] == Hardware.CONVICTED_BY_NVML
        || (cause != null && cause.code == Code.LOOKS_LIKE_HARDWARE)) {
      incident.blame.target = Blame.Target.HARDWARE;
    }
    incidents += place.executor.ranTasks || unstarted ? 1 : 0;
    report(unstarted ? Samples.throwing(incident, "") : incident);
    replace(place);
  }

  private void replace(Place place) {
    for (Job job : jobs) {
      for (Task task : job.tasks) {
        if (task.place == place) {
          task.done &= !job.shuffles;
          task.place = null;
        }
      }
    }
    place.id = null;
    place.launchAt = now + 500 + random.nextInt(SLOWEST_LAUNCH);
  }

  @Override
  public List<Stage> stages() {
    return jobs.stream()
        .filter(job -> job.active)
        .map(
            job ->
                new Stage(
                    job.id,
                    job.id,
                    0,
                    1,
                    (int) job.tasks.stream().filter(t -> t.place != null && !t.done).count()))
        .collect(Collectors.toList());
  }

  @Override
  public boolean isAtWork(String executorId) {
    return places.stream().anyMatch(p -> executorId.equals(p.id) && !p.executor.attempts.isEmpty());
  }

  @Override
  public void announce(Quarantine record, long term) {
    if (record.kind.equals(Quarantine.QUARANTINE)) {
      quarantinedGpus.add(Integer.valueOf(record.gpu.address));
    }
  }
}
