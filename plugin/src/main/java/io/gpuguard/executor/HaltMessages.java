package io.gpuguard.executor;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Summary;
import io.gpuguard.record.Text;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * Writes the messages that a halting executor leaves on its own host. It uses neither a logger nor
 * {@code System.err}, whose locks another thread may hold for ever.
 */
final class HaltMessages {
  private static final int TERMINATION_MESSAGE_BYTES = 4096;

  private final FileOutputStream stderr = new FileOutputStream(FileDescriptor.err);
  private final byte[] outOfMemory =
      "spark-gpu-guard: the GPU is unusable, and there is no memory left to say more\n"
          .getBytes(UTF_8);
  private final Path terminationLog;

  HaltMessages(Path terminationLog) {
    this.terminationLog = terminationLog;
  }

  /** Returns the thread that writes, as does the next method, because a write may block. */
  Thread announce(String action, Incident incident) {
    String line =
        "spark-gpu-guard: "
            + action
            + " executor "
            + incident.executorId
            + " (exit code "
            + Incident.EXIT_CODE
            + "): "
            + Summary.error(incident)
            + " on "
            + Gpu.label(incident.gpu)
            + ", found by "
            + incident.detectedBy.phrase
            + "\n";
    byte[] bytes = line.getBytes(UTF_8);
    return Threads.start("helper", () -> write(bytes));
  }

  Thread leaveTerminationMessage(Incident incident) {
    BestEffort writing = new BestEffort("could not write the pod's termination message");
    return Threads.start("helper", () -> writing.run(() -> writeTerminationMessage(incident)));
  }

  private void writeTerminationMessage(Incident incident) throws IOException {
    if (Files.isRegularFile(terminationLog)) {
      String text = Text.block(Summary.of(incident), TERMINATION_MESSAGE_BYTES);
      Files.write(terminationLog, text.getBytes(UTF_8));
    }
  }

  void printUnrecorded(Incident incident) {
    write(
        ("spark-gpu-guard: the driver did not answer. The incident:\n"
                + Json.write(incident)
                + "\n")
            .getBytes(UTF_8));
  }

  void printOutOfMemory() {
    write(outOfMemory);
  }

  private void write(byte[] text) {
    try {
      stderr.write(text);
    } catch (IOException nowhereLeftToSaySo) {
      // The halt goes on.
    }
  }
}
