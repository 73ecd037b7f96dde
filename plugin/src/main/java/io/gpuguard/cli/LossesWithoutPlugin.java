package io.gpuguard.cli;

import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.cli.LoggedApplication.Loss;
import java.time.Instant;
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
final class LossesWithoutPlugin {
  /** It failed with a fatal CUDA error or an exit with 20, and its application had some here. */
  static final class FailedJob {
    @JsonProperty final String applicationId;
    @JsonProperty final String applicationName;
    @JsonProperty final String user;
    @JsonProperty final long jobId;

    FailedJob(LoggedApplication application, long jobId) {
      applicationId = application.id;
      applicationName = application.name;
      user = application.user;
      this.jobId = jobId;
    }

    @Override
    public String toString() {
      return "job " + jobId + " of " + applicationName + " (" + applicationId + ", " + user + ")";
    }
  }

  @JsonProperty final String host;
  @JsonProperty int fatalTaskFailures;
  @JsonProperty final Map<String, Integer> errors = new TreeMap<>();
  @JsonProperty int exitsWith20;
  @JsonProperty long taskMillisLost;
  @JsonProperty int applications;
  @JsonProperty final List<FailedJob> failedJobs = new ArrayList<>();

  private LossesWithoutPlugin(String host) {
    this.host = host;
  }

  /** The worst first. */
  static List<LossesWithoutPlugin> byHost(Collection<LoggedApplication> all, Filter filter) {
    Map<String, LossesWithoutPlugin> hosts = new TreeMap<>();
    for (LoggedApplication application : all) {
      if (application.ranPlugin || !filter.admits(application)) {
        continue;
      }
      Set<LossesWithoutPlugin> struck = new LinkedHashSet<>();
      for (Loss loss : application.losses()) {
        if (filter.admits(loss.time) && filter.admitsHost(loss.host)) {
          LossesWithoutPlugin host = hosts.computeIfAbsent(loss.host, LossesWithoutPlugin::new);
          host.applications += struck.add(host) ? 1 : 0;
          host.exitsWith20 += loss.isExit ? 1 : 0;
          host.taskMillisLost += loss.taskMillis;
          if (loss.error != null) {
            host.fatalTaskFailures++;
            host.errors.merge(loss.error, 1, Integer::sum);
          }
        }
      }
      for (Map.Entry<Long, Instant> job : application.jobsLost.entrySet()) {
        if (filter.admits(job.getValue())) {
          struck.forEach(host -> host.failedJobs.add(new FailedJob(application, job.getKey())));
        }
      }
    }
    return hosts.values().stream()
        .sorted(Comparator.comparing(host -> -host.fatalTaskFailures - host.exitsWith20))
        .collect(Collectors.toList());
  }
}
