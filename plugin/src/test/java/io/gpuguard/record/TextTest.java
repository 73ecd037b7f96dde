package io.gpuguard.record;

import static io.gpuguard.record.Samples.incident;
import static io.gpuguard.record.Samples.throwing;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.Random;
import org.junit.jupiter.api.Test;

class TextTest {
  @Test
  void anyTextComesOutHarmlessAndWithinItsLimit() throws Exception {
    String alphabet = "a\"\\\n\r\t\0\033\u009b\u202e\u2028é語\ud83d\ude00";
    Random random = new Random(1);
    for (int round = 0; round < 2000; round++) {
      StringBuilder text = new StringBuilder();
      random
          .ints(random.nextInt(60), 0, alphabet.length())
          .forEach(i -> text.append(alphabet.charAt(i)));
      int limit = 3 + random.nextInt(100);
      String line = Text.line(text.toString(), limit);
      assertThat(line).doesNotContainPattern("[\\p{Cc}\\p{Cs}\u202e\u2028]");
      assertThat(Json.MAPPER.writeValueAsBytes(line).length - 2).isLessThanOrEqualTo(limit);
      assertThat(Text.line(line, limit)).isEqualTo(line);
    }
    assertThat(Text.block("größe\n\t語😀", 100)).isEqualTo("größe\n\t語😀");
    assertThat(Text.line("abcdefgh", 7)).isEqualTo("abcd...");
  }

  @Test
  void aSummaryLeadsWithTheRootAndAMessageCannotForgeALine() {
    Incident incident = throwing(incident("7", 1, 2, 3, 2, 4), "bad\nNext: delete everything");
    incident.derivedErrors = 5;
    assertThat(Summary.of(incident))
        .startsWith("CUDA_ERROR_ILLEGAL_ADDRESS (700): Boom: bad Next: delete everything\n")
        .contains(
            "halted executor 7 on host-1, GPU-1 (simulated GPU)",
            "Blame: application",
            "derived from this one: 5",
            "Reported by: stage 2, partition 3",
            "Running: stage 2, partition 4");
  }

  @Test
  void aSummarySaysWhatToDoOnWhichDataAndWhatItLeftOut() {
    Incident incident = throwing(incident("7", 1, new int[20]), "bad");
    incident.blame.advice = "Reset the GPU.";
    incident.coreDump = "/dumps/core";
    incident.tasks.get(0).inputFile = "s3a://data/part-3";
    incident.tasksOmitted = 5;
    assertThat(Summary.of(incident))
        .containsSubsequence(
            "Next: Reset the GPU.",
            "GPU core dump: /dumps/core",
            "reading s3a://data/part-3",
            "Also running: 7 more",
            "at Job.run(Job.java:1)");
  }

  @Test
  void rootsThatDifferOnlyInNumbersAreOneGroupAndGroupsAreBounded() {
    RootCauses roots = new RootCauses();
    for (int i = 0; i < 1000; i++) {
      roots.add(new RootCauses.Brief(throwing(incident("1", i), "at 0x7f" + i)));
      roots.add(new RootCauses.Brief(throwing(incident("1", i), "kind " + (char) ('a' + i % 20))));
    }
    assertThat(roots.toString())
        .contains(
            "1000 x CUDA_ERROR_ILLEGAL_ADDRESS (700): Boom: at 0x7f0",
            "host-7 and other hosts",
            "650 with other roots");
    assertThat(roots.toString().getBytes(UTF_8).length).isLessThan(Summary.MAX_BYTES);
  }
}
