package io.gpuguard.driver;


import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.incident.Blame;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Samples;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeSet;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/**
 * The design's invariant, on the real judge under a model of Spark that retries for ever: every job
 * ends, in success or a stated failure, after a bounded number of incidents.
 */
class EveryJobEndsTest {
  enum Hardware {
    GOOD,
    FLAKY,
    SILENTLY_BAD,
    CONVICTED_BY_NVML,
    SICK_AT_START,
    DIES_UNUSED,
    BUSY
  }

  enum Code {
    GOOD,
    THROWS,
    SWALLOWS,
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

  @Test
  void overRandomFaultsGpusAndPartitions() {
    Map<String, Integer> endings = new HashMap<>();
    for (int seed = 0; seed < 3000; seed++) {
      new World(seed).run().forEach(ending -> endings.merge(ending, 1, Integer::sum));
    }
    assertThat(endings).containsOnlyKeys("success", "breaker", "backstop", "no GPU");
    assertThat(endings.values()).allMatch(count -> count > 50);
  }

  private static final class World {
    final int seed;
    final Random random;
    final int limit;
    final Bench bench;
    final Identity identity;
    final Hardware[] gpus;

    /** The executor in each place, or null. A place's GPU is its number modulo the GPUs. */
    final String[] executors;

    final Map<Partition, Code> code = new LinkedHashMap<>();
    final List<Partition> pending = new ArrayList<>();
    final TreeSet<Integer> activeJobs = new TreeSet<>();
    final List<String> endings = new ArrayList<>();
    int incidents;

    World(int seed) {
      this.seed = seed;
      random = new Random(seed * 7919L);
      limit = 1 + random.nextInt(5);
      identity = pick(Identity.UUID, pick(Identity.values()));
      bench =
          new Bench(
              identity == Identity.NEW_POD_EACH_TIME,
              "maxIncidentsPerPartition",
              limit,
              "quarantine.enabled",
              random.nextInt(5) > 0,
              "quarantine.timeout",
              pick("1s", "30s", "1h"),
              "quarantine.waitForGpu",
              "60s");

      gpus = new Hardware[1 + random.nextInt(4)];
      Arrays.setAll(gpus, i -> pick(Hardware.GOOD, pick(Hardware.values())));
      executors = new String[gpus.length * (1 + random.nextInt(2))];
      for (int job = random.nextInt(3); job >= 0; job--) {
        bench.job(job, job);
        activeJobs.add(job);
        for (int index = random.nextInt(8); index >= 0; index--) {
          code.put(
              new Partition(job, index), random.nextInt(10) == 0 ? pick(Code.values()) : Code.GOOD);
        }
      }
      pending.addAll(code.keySet());
    }

    @SafeVarargs
    final <T> T pick(T... options) {
      return options[random.nextInt(options.length)];
    }

    List<String> run() {
      // Each fault is a strike, a GPU's one excuse or a step to the backstop; a GPU's executors can
      // die together; and a trip or a conviction gives strikes back.
      int faults =
          code.size() * 2 * limit * (activeJobs.size() + gpus.length) + gpus.length + 5 * limit;
      int bound = faults * executors.length / gpus.length;
      for (int round = 0; !activeJobs.isEmpty(); round++) {
        assertThat(round).as("rounds, seed %d", seed).isLessThan(2000);
        for (int place = 0; place < executors.length; place++) {
          step(place);
          endJobs();
        }
        bench.pass(pick(1000, 4000, 15_000));
      }
      assertThat(incidents).as("incidents, seed %d", seed).isLessThanOrEqualTo(bound);
      boolean blameless =
          code.values().stream().allMatch(c -> c == Code.GOOD)
              && Arrays.stream(gpus).allMatch(g -> g == Hardware.GOOD);
      if (blameless) {
        assertThat(endings).as("seed %d", seed).containsOnly("success");
        assertThat(bench.quarantined).isEmpty();
      }
      return endings;
    }

    void step(int place) {
      Hardware gpu = gpus[place % gpus.length];
      if (executors[place] == null || bench.released.contains(executors[place])) {
        boolean sick = gpu == Hardware.SICK_AT_START;
        executors[place] = bench.launch(host(place), gpu(place), sick ? "sick" : null);
        if (gpu == Hardware.DIES_UNUSED && !bench.parked.contains(executors[place])) {
          Incident incident = incident(place, Collections.emptyList(), false);
          incident.ranTasks = false;
          report(place, incident);
        }
      } else if (!bench.parked.contains(executors[place]) && !pending.isEmpty()) {
        if (random.nextBoolean()) {
          Collections.shuffle(pending, random);
        }
        work(
            place,
            gpu,
            new ArrayList<>(pending.subList(0, Math.min(pending.size(), 1 + random.nextInt(3)))));
      }
    }

    void work(int place, Hardware gpu, List<Partition> running) {
      Code worst = running.stream().map(code::get).max(Code::compareTo).get();
      boolean gpuFails = gpu != Hardware.GOOD && (gpu != Hardware.FLAKY || random.nextInt(3) == 0);
      if (!gpuFails && (worst == Code.GOOD || worst == Code.KILLS_AFTER_SUCCESS)) {
        running.forEach(
            partition -> bench.succeed(executors[place], partition.stage, partition.index));
        if (worst == Code.GOOD) {
          pending.removeAll(running);
        } else {
          // The map output goes with the executor, so the partitions are pending still.
          report(place, incident(place, Collections.emptyList(), false));
        }
        return;
      }
      // Errors are asynchronous: any task may be the one that reports.
      Collections.shuffle(running, random);
      running.removeIf(partition -> code.get(partition) == Code.FAILS_TO_DESERIALISE);
      Incident incident =
          incident(place, running, worst != Code.SWALLOWS && worst != Code.FAILS_TO_DESERIALISE);
      if (worst == Code.FAILS_TO_DESERIALISE) {
        Samples.throwing(incident, "");
      }
      if (gpu == Hardware.CONVICTED_BY_NVML || worst == Code.LOOKS_LIKE_HARDWARE) {
        incident.blame.target = Blame.Target.HARDWARE;
      } else {
        incident.blame.bystander = gpu == Hardware.BUSY;
      }
      report(place, incident);
    }

    Incident incident(int place, List<Partition> running, boolean reported) {
      Incident incident =
          Samples.incident(
              executors[place],
              -1,
              running.stream().flatMapToInt(p -> IntStream.of(p.stage, p.index)).toArray());
      incident.tasks.forEach(task -> task.reporter &= reported);
      incident.detectedBy = reported ? Detection.PROBE : Detection.WATCHDOG;
      incident.host = host(place);
      incident.gpu = gpu(place);
      return incident;
    }

    void report(int place, Incident incident) {
      incidents++;
      bench.report(incident);
      executors[place] = null;
    }

    String host(int place) {
      return identity == Identity.NEW_POD_EACH_TIME
          ? "pod-" + place + "-" + incidents + "-" + bench.released.size()
          : "host";
    }

    Gpu gpu(int place) {
      String number = "" + place % gpus.length;
      return identity == Identity.NONE
          ? null
          : Gpu.of(identity == Identity.UUID ? "GPU-" + number : null, null, null, number);
    }

    void endJobs() {
      for (int job : new ArrayList<>(activeJobs)) {
        String reason = bench.cancelledJobs.get(job);
        String ending =
            bench.cancelledStages.containsKey(job)
                ? "breaker"
                : reason != null
                    ? (reason.contains("no usable GPU") ? "no GPU" : "backstop")
                    : pending.stream().noneMatch(partition -> partition.stage == job)
                        ? "success"
                        : null;
        if (ending != null) {
          endings.add(ending);
          activeJobs.remove(job);
          pending.removeIf(partition -> partition.stage == job);
          bench.judge.jobEnded(job, bench.now);
        }
      }
    }
  }
}
