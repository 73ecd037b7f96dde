package io.gpuguard.executor;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.gpuguard.config.Settings;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Summary;
import io.gpuguard.record.Text;
import io.gpuguard.support.Background;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;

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
  private final Settings settings;

  HaltMessages(Settings settings) {
    this.settings = settings;
  }

  Future<@Nullable Boolean> announce(Incident outline) {
    byte[] line = firstLine(outline).getBytes(UTF_8);
    return Background.start(() -> write(line));
  }

  private String firstLine(Incident incident) {
    return "spark-gpu-guard: "
        + (settings.halts ? "halting" : "action=log, so not halting")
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
  }

  Future<@Nullable Boolean> leaveTerminationMessage(Incident incident) {
    return Background.start(
        () -> {
          boolean wanted = incident.halted && Files.isRegularFile(settings.terminationLog);
          if (wanted) {
            Files.write(
                settings.terminationLog,
                Text.block(Summary.of(incident), TERMINATION_MESSAGE_BYTES).getBytes(UTF_8));
          }
          return wanted;
        });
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

  private boolean write(byte[] text) {
    try {
      stderr.write(text);
      return true;
    } catch (IOException nowhereLeftToSaySo) {
      return false;
    }
  }
}
