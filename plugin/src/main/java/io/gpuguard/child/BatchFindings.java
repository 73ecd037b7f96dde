package io.gpuguard.child;

import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.protocol.BatchNote;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Incident;
import io.gpuguard.shim.ProcessRecords;
import io.gpuguard.support.Latest;
import java.util.Map;
import java.util.Objects;
import org.apache.commons.lang3.ObjectUtils;
import org.jspecify.annotations.Nullable;

/**
 * The executor neither ends a child of map_batches nor reports its faults. The worker searches the
 * batch, and then says what it has made of them.
 */
final class BatchFindings {
  /** What gpu_guard/_findings.py reports. */
  static final class Finding {
    @JsonProperty long batch;
    @JsonProperty long pid;
    @JsonProperty @Nullable Integer exitCode;
    @JsonProperty @Nullable Integer batchSize;
    @JsonProperty boolean taskGoesOn;
    @JsonProperty String outcome = "";

    /**
     * The position in its partition of a row that has been set aside, and the id that the row's
     * error gives.
     */
    @JsonProperty @Nullable Long badRow;

    @JsonProperty @Nullable String incidentId;

    /** If set, there is no fault. */
    @JsonProperty @Nullable BatchNote note;
  }

  private final Descriptions descriptions;

  /** By batch. A search may hold several faults back until its batch's end. */
  private final Map<Long, Incident> faults = Latest.map(1000);

  private final Map<Long, ProcessRecord> processes = Latest.map(1000);

  BatchFindings(Descriptions descriptions) {
    this.descriptions = descriptions;
  }

  /** Returns whether the process's record is still needed. */
  boolean note(ProcessRecord process, @Nullable ProcessRecord worker) {
    if (process.hasFaulted || (process.is("signal") && !faults.containsKey(process.batch))) {
      faults.put(process.batch, descriptions.of(process, worker));
      processes.put(process.batch, process);
    }
    boolean workerMayAsk =
        process.hasFaulted
            && process.number("order") != ProcessRecords.END
            && (worker != null ? worker.isAlive : process.worker < 0);
    return process.isAlive || workerMayAsk;
  }

  Incident incidentOf(Finding finding, ProcessRecord worker) {
    Incident incident = ObjectUtils.defaultIfNull(faults.remove(finding.batch), new Incident());
    ProcessRecord child = processes.remove(finding.batch);
    if (child != null) {
      descriptions.nameTheGpuOf(child);
    }
    if (finding.exitCode != null && incident.cudaCode == null) {
      incident.detectedBy = Detection.EXIT;
      incident.exit = Incident.Exit.of(finding.exitCode);
    }
    incident.id = Objects.toString(finding.incidentId, "");
    incident.badRow = finding.badRow;
    incident.jobsThatMayHaveSentWrongRows = null;
    if (incident.exception == null) {
      incident.exception = new Incident.Thrown();
    }
    incident.exception.type = "map_batches";
    // An exception's own message may quote the row.
    incident.exception.message = finding.outcome;
    incident.pythonWorker = new Incident.Worker();
    incident.pythonWorker.pid = worker.number("pid");
    incident.pythonWorker.childPid = finding.pid;
    incident.pythonWorker.childCommand = "map_batches";
    incident.pythonWorker.inMapBatches = true;
    incident.pythonWorker.batchSizeThatWorked = finding.batchSize;
    incident.pythonWorker.forgiven = finding.taskGoesOn ? true : null;
    incident.pythonWorker.ended = worker.holds && !finding.taskGoesOn;
    incident.tasks.clear();
    if (worker.task != ProcessRecords.NO_TASK) {
      Incident.Task task = Descriptions.task(worker.task, worker, true);
      // The worker's record has only the last rows that the search tried.
      task.firstRow = finding.badRow;
      task.lastRow = finding.badRow;
      incident.tasks.add(task);
    }
    return incident;
  }
}
