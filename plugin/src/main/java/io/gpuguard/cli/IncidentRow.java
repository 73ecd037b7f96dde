package io.gpuguard.cli;

import static java.util.stream.Collectors.toList;

import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.device.Blamer;
import io.gpuguard.record.Blame;
import io.gpuguard.record.Drain;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.RootCauses;
import io.gpuguard.record.Summary;
import java.time.Instant;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The few fields of an incident that the tables need. Equal strings are shared between rows, to
 * save memory. The annotated fields can be the subject of a row in --json.
 */
@JsonInclude(JsonInclude.Include.NON_NULL)
final class IncidentRow {
  final String id;
  final String faultId;
  final Instant time;
  @JsonProperty final String applicationId;
  @JsonProperty final String applicationName;

  /** Empty if it is not known. */
  @JsonProperty String owner;

  /** The same in each run of a job. */
  final String job;

  @JsonProperty final String host;
  @JsonProperty final @Nullable Gpu gpu;
  final String gpuKey;
  @JsonProperty final String cause;
  final String causeKey;
  final Blame.Target blame;
  final String evidence;
  final String advice;
  final boolean bystander;
  final boolean faultedAlone;
  final boolean isABadRow;

  /** NVML or the CUDA code shows that the device is at fault, as no job could make it do. */
  final boolean hasEvidence;

  final Incident.Kind kind;
  final boolean trial;

  /** The jobs that were running. */
  final List<Integer> jobIds;

  /** Those of the first task listed, in words. Empty if there is none. */
  final String stageAndPartition;

  /** Of two copies of an incident, the driver's says more, and its later one more still. */
  final int completeness;

  /** Where the whole record is in the temporary file of {@link Findings}. */
  final long place;

  IncidentRow(Incident incident, long place) {
    this.place = place;
    id = incident.id;
    faultId = incident.sameFaultAs != null ? incident.sameFaultAs : id;
    time = Instant.parse(incident.time);
    applicationId = incident.applicationId.intern();
    applicationName = incident.applicationName.intern();
    List<Incident.Work> stages = incident.work != null ? incident.work : Collections.emptyList();
    Incident.Work work = stages.isEmpty() ? new Incident.Work() : stages.get(0);
    owner =
        (work.connectUser != null ? work.connectUser : Objects.toString(incident.user, ""))
            .intern();
    job = JobNames.of(incident, work).intern();
    host = incident.host.intern();
    gpu = incident.gpu;
    gpuKey = Gpu.key(host, gpu).intern();
    cause = Summary.root(incident).intern();
    causeKey = new RootCauses.Brief(incident).key.intern();
    blame = incident.blame.target;
    evidence = incident.blame.evidence.intern();
    advice = incident.blame.advice.intern();
    bystander = incident.blame.bystander;
    isABadRow = incident.badRow != null;
    Incident.Task task = incident.tasks.isEmpty() ? null : incident.tasks.get(0);
    stageAndPartition =
        task == null ? "" : ("Stage " + task.stage + ", partition " + task.partition).intern();
    faultedAlone = incident.faultedAlone() && !isABadRow && task != null;
    hasEvidence = blame == Blame.Target.HARDWARE || Blamer.nvmlConvicts(incident);
    kind = incident.what();
    trial = incident.wasATrial();
    jobIds = stages.stream().flatMap(one -> one.jobIds.stream()).collect(toList());
    completeness =
        (incident.sameFaultAs != null || incident.user != null ? 1 : 0)
            + (incident.drain != null && incident.drain.outcome != Drain.Outcome.UNDER_WAY ? 1 : 0)
            + (incident.drain != null && incident.drain.stayedMillis != null ? 1 : 0);
  }

  /** Two users' jobs are two jobs, even under one name. */
  String jobAndOwner() {
    return job + (owner.isEmpty() ? "" : ", owned by " + owner);
  }
}
