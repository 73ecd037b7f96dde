package io.gpuguard.driver;

import io.gpuguard.protocol.BatchNote;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Text;
import io.gpuguard.support.Latest;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;

/**
 * Warns of the rows that map_batches has set aside, when their stage ends. Each attempt of a task,
 * and each action on a result, finds the same rows again, so each row is counted once.
 */
final class BadRows {
  private final Consumer<String> warn;
  private final Set<String> told = Latest.set();
  private final Map<String, Integer> byPartition = Latest.map(100_000);
  private final Map<Integer, Integer> byStage = Latest.map(1000);

  BadRows(Consumer<String> warn) {
    this.warn = warn;
  }

  /** Returns false if the incident has been recorded before. */
  boolean admit(Incident incident) {
    return told.add(incident.id);
  }

  void hear(BatchNote note) {
    int more = note.badRows - byPartition.getOrDefault(note.id, 0);
    if (more > 0) {
      byPartition.put(note.id, note.badRows);
      byStage.merge(note.stage, more, Integer::sum);
    }
    if (note.warning != null && told.add(note.id)) {
      warn.accept("spark-gpu-guard: in stage " + note.stage + ": " + Text.line(note.warning, 512));
    }
  }

  void stageCompleted(int stage) {
    Integer count = byStage.remove(stage);
    if (count != null) {
      warn.accept(
          "spark-gpu-guard: map_batches set aside "
              + Text.count(count, "bad row")
              + " in stage "
              + stage
              + ", not counting any that an earlier action on the same result set aside. The column _bad_row has each row and its error.");
    }
  }
}
