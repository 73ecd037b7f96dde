package io.gpuguard.cli;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.record.Aftermath;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.Samples;
import io.gpuguard.record.Stored;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The order and the words of the report's first table. */
class WhatToDoTest {
  @TempDir Path temp;
  private final List<Stored> records = new ArrayList<>();

  private Incident fault(String job, int gpu, Boolean jobSucceeded) {
    Incident incident = Samples.incident("" + records.size(), gpu, 1, 0);
    incident.applicationId = "run-" + records.size();
    incident.applicationName = job;
    incident.blame.advice = "Read the executor's stderr.";
    incident.work = Arrays.asList(Incident.Work.of(1).completed(Arrays.asList(3), null));
    if (jobSucceeded != null) {
      incident.aftermath = new Aftermath();
      (jobSucceeded ? incident.aftermath.jobsSucceeded : incident.aftermath.jobsFailed).add(3);
    }
    records.add(incident);
    return incident;
  }

  private String report() throws IOException {
    Path file = Files.write(temp.resolve("all.json"), Json.write(records).getBytes(UTF_8));
    return new ReportRun(file).out.replaceAll("\\s+", " ");
  }

  @Test
  void failedJobsComeFirstAndRepeatedAdviceIsGivenOnce() throws IOException {
    fault("lucky", 0, true);
    fault("lucky", 1, true);
    fault("running", 2, null);
    fault("unlucky", 3, false);

    assertThat(report())
        .containsSubsequence(
            "unlucky The job FAILED.",
            "Read the executor's stderr.",
            "lucky All 2 runs succeeded.",
            "Do as for unlucky.",
            "running Its end is not on record.")
        .containsOnlyOnce("Read the executor's stderr.");
  }

  @Test
  void aCardThatOnlyOneJobFaultsOnIsToBeTriedWithAnother() throws IOException {
    Quarantine compared = Samples.record(Quarantine.QUARANTINE, "run-0", 1, Duration.ofHours(1));
    compared.onSuspicion = true;
    compared.tries = 4L;
    IntStream.range(0, 4).forEach(i -> fault("embed 2026-12-0" + i, 1, true));
    records.add(compared);
    assertThat(report())
        .contains("Look into: GPU-1", "Try another job on that card first")
        .doesNotContain("Cordon");

    fault("another", 1, true);
    assertThat(report()).contains("Cordon and reset: GPU-1");
  }

  @Test
  void aTrialPromisesNoJobThatItWouldHaveFinished() throws IOException {
    fault("handles its errors", 0, true).halted = false;
    assertThat(report()).contains("A job that meets its fault every time would have failed");
  }
}
