package io.gpuguard.driver;

import io.gpuguard.record.Incident;
import io.gpuguard.record.Text;
import io.gpuguard.support.Latest;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;

/** Counts the rows that map_batches sets aside, and warns with each stage's count when it ends. */
final class BadRows {
  private final Consumer<String> warn;
  private final Set<String> incidentIds = Latest.set();
  private final Map<Integer, Integer> byStage = Latest.map(1000);

  BadRows(Consumer<String> warn) {
    this.warn = warn;
  }

  boolean isNew(Incident incident) {
    boolean isNew = incidentIds.add(incident.id);
    if (isNew) {
      incident.tasks.forEach(task -> byStage.merge(task.stage, 1, Integer::sum));
    }
    return isNew;
  }

  void stageCompleted(int stage) {
    Integer count = byStage.remove(stage);
    if (count != null) {
      warn.accept(
          "spark-gpu-guard: map_batches set aside "
              + Text.count(count, "bad row")
              + " in stage "
              + stage
              + ". The column _bad_row has each row and its error.");
    }
  }
}
