package io.gpuguard.report.advice;

import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.report.read.Application;
import io.gpuguard.report.read.Application.Loss;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;

/** What GPU faults seem to have cost on one host, in applications that ran without the plugin. */
public final class Inferred {
  /** It failed with a fatal CUDA error or an exit with 20, and its application had some here. */
  public static final class FailedJob {
    @JsonProperty public final String applicationId;
    @JsonProperty public final String applicationName;
    @JsonProperty public final String user;
    @JsonProperty public final long jobId;

    FailedJob(Application application, long jobId) {
      applicationId = application.id;
      applicationName = application.name;
      user = application.user;
      this.jobId = jobId;
    }
  }

  @JsonProperty public final String host;
  @JsonProperty public int fatalTaskFailures;
  @JsonProperty public final Map<String, Integer> errors = new TreeMap<>();
  @JsonProperty public int exitsWith20;
  @JsonProperty public long taskMillisLost;
  @JsonProperty public int applications;
  @JsonProperty public final List<FailedJob> failedJobs = new ArrayList<>();

  private Inferred(String host) {
    this.host = host;
  }

  /** The worst first. */
  static List<Inferred> byHost(Collection<Application> all, Filter filter) {
    Map<String, Inferred> hosts = new TreeMap<>();
    for (Application application : all) {
      if (application.ranPlugin || !filter.admits(application)) {
        continue;
      }
      Set<Inferred> struck = new LinkedHashSet<>();
      // Jobs come last.
      for (Loss loss : application.losses()) {
        if (filter.admits(loss.time) && loss.kind == Loss.Kind.JOB) {
          struck.forEach(host -> host.failedJobs.add(new FailedJob(application, loss.number)));
        } else if (filter.admits(loss.time) && filter.admitsHost(loss.host)) {
          Inferred host = hosts.computeIfAbsent(loss.host, Inferred::new);
          host.applications += struck.add(host) ? 1 : 0;
          host.fatalTaskFailures += loss.kind == Loss.Kind.FATAL_TASK ? 1 : 0;
          host.exitsWith20 += loss.kind == Loss.Kind.EXIT ? 1 : 0;
          host.taskMillisLost += loss.taskMillis;
          if (loss.error != null) {
            host.errors.merge(loss.error, 1, Integer::sum);
          }
        }
      }
    }
    return hosts.values().stream()
        .sorted(Comparator.comparing(host -> -host.fatalTaskFailures - host.exitsWith20))
        .collect(Collectors.toList());
  }
}
