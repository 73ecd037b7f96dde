package io.gpuguard.driver.record;

import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Text;
import io.gpuguard.support.Latest;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerStageCompleted;

/** Counts the rows that map_batches sets aside, and warns with each stage's count when it ends. */
public final class BadRows extends SparkListener {
  private final Consumer<String> warn;
  private final Latest<String> incidentIds = new Latest<>();
  private final Map<Integer, Integer> byStage = Latest.map(1000);

  public BadRows(Consumer<String> warn) {
    this.warn = warn;
  }

  public synchronized boolean isNew(Incident incident) {
    boolean isNew = incidentIds.add(incident.id);
    if (isNew) {
      incident.tasks.forEach(task -> byStage.merge(task.stage, 1, Integer::sum));
    }
    return isNew;
  }

  @Override
  public synchronized void onStageCompleted(SparkListenerStageCompleted event) {
    Integer count = byStage.remove(event.stageInfo().stageId());
    if (count != null) {
      warn.accept(
          "spark-gpu-guard: map_batches set aside "
              + Text.count(count, "bad row")
              + " in stage "
              + event.stageInfo().stageId()
              + ". The column _bad_row has each row and its error.");
    }
  }
}
