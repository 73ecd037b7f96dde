package io.gpuguard.device;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.record.Blame;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Health;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Samples;
import io.gpuguard.record.Summary;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class BlamerTest {
  @Test
  void underMpsNoJobIsToldToDebugItself(@TempDir Path pipes) throws IOException {
    Map<String, String> environment =
        Collections.singletonMap("CUDA_MPS_PIPE_DIRECTORY", pipes.toString());
    assertThat(Blamer.isUnderMps(environment)).isFalse();
    Files.createFile(pipes.resolve("control"));
    Incident incident = Samples.incident("1", 0, 6, 2);
    incident.mps = Blamer.isUnderMps(environment);
    assertThat(Blamer.judge(incident).advice).contains("MPS").doesNotContain("kernel");
    assertThat(Blamer.judge(incident).bystander).as("its partitions still get strikes").isFalse();
  }

  @Test
  void theAdviceFitsTheCodeTheLanguageAndTheCompany() {
    Incident incident = Samples.incident("1", 0, 6, 2);
    assertThat(Blamer.judge(incident).advice)
        .startsWith("To name the kernel")
        .doesNotContain("Any task", "map_batches");
    assertThat(Blamer.judge(Samples.incident("1", 0, 6, 2, 6, 3)).advice).contains("Any task");
    incident.cudaCode = 710;
    assertThat(Blamer.judge(incident).advice)
        .contains("assertion's text", "stderr of executor 1 on host-0");
    incident.pythonWorker = new Incident.Worker();
    assertThat(Blamer.judge(incident).advice).contains("map_batches");
    incident.pythonWorker.inMapBatches = true;
    assertThat(Blamer.judge(incident).advice).doesNotContain("map_batches");
  }

  @ParameterizedTest
  @CsvSource({
    "PROBE, 700, 0, 31, application, false, To name the kernel",
    "PROBE, 700, 0, 109, application, false, To name the kernel",
    "PROBE, 700, 1, 0, hardware, false, Reset the GPU",
    "PROBE, 719, 0, 94, hardware, false, Reset the GPU",
    "NVML, , 0, 79, hardware, false, reboot",
    "EXCEPTION, 214, 0, 0, hardware, false, Reset the GPU",
    "EXCEPTION, 35, 0, 0, host, false, driver",
    "EXCEPTION, 803, 0, 0, host, false, driver",
    "EXCEPTION, 46, 0, 0, unknown, true, what else uses",
    "EXCEPTION, 807, 0, 0, unknown, true, MPS",
    "PROBE, 810, 0, 45, unknown, true, MPS",
    "PROBE, 999, 0, 0, unknown, false, follow the partition",
    "EXCEPTION, , 0, 0, unknown, false, follow the partition",
    "ERROR_STREAK, 214, 0, 0, unknown, false, follow the partition",
    "ERROR_STREAK, 1, 1, 94, unknown, false, follow the partition",
    "HANG, , 0, 0, unknown, false, stacks"
  })
  void blames(
      Detection detection,
      Integer code,
      long newEcc,
      int xid,
      String target,
      boolean bystander,
      String advice) {
    Incident incident = Samples.incident("1", 0);
    incident.detectedBy = detection;
    incident.cudaCode = code;
    incident.health = new Health();
    incident.health.uncorrectedEcc = 50 + newEcc;
    incident.health.uncorrectedEccSinceStart = newEcc;
    incident.health.xids.add(xid);
    Blame blame = Blamer.judge(incident);
    assertThat(blame.target).hasToString(target);
    assertThat(blame.bystander).isEqualTo(bystander);
    assertThat(blame.advice).contains(advice);
    assertThat(blame.evidence).isNotEmpty();
  }

  @Test
  void aHardwareIncidentSaysNothingOfPartitions() {
    Incident incident = Samples.incident("1", 0, 1, 0, 1, 1);
    assertThat(Summary.of(incident)).contains("culprit is unproven");

    incident.cudaCode = 214;
    incident.blame = Blamer.judge(incident);
    assertThat(Summary.of(incident))
        .contains("Blame: hardware")
        .doesNotContain("alone", "unproven");
  }
}
