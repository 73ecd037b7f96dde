package io.gpuguard.it.harness;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.gpuguard.event.GpuDrainEvent;
import io.gpuguard.event.GpuIncidentEvent;
import io.gpuguard.event.GpuQuarantineEvent;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.spark.ExecutorLostFailure;
import org.apache.spark.FetchFailed;
import org.apache.spark.Resubmitted$;
import org.apache.spark.Success$;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.scheduler.JobFailed;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.apache.spark.scheduler.SparkListenerExecutorAdded;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerTaskEnd;

/** What a user's listener hears. It joins through spark.extraListeners, so it misses nothing. */
public final class Observer extends SparkListener {
  public static volatile Observer latest;

  public final List<JsonNode> incidents = new CopyOnWriteArrayList<>();
  public final List<JsonNode> quarantines = new CopyOnWriteArrayList<>();
  public final List<JsonNode> drains = new CopyOnWriteArrayList<>();
  public final Set<String> added = ConcurrentHashMap.newKeySet();
  public final Map<String, List<String>> removals = new ConcurrentHashMap<>();
  public final Map<String, Long> removedAt = new ConcurrentHashMap<>();
  public final AtomicInteger succeeded = new AtomicInteger();
  public final AtomicInteger charged = new AtomicInteger();
  public final AtomicInteger spared = new AtomicInteger();
  public final AtomicInteger fetchFailures = new AtomicInteger();
  public volatile long lastAddedAt;
  public volatile int incidentsBeforeJobFailed;

  public Observer() {
    latest = this;
  }

  public JsonNode lastIncident() {
    return incidents.get(incidents.size() - 1);
  }

  @Override
  public void onJobEnd(SparkListenerJobEnd event) {
    if (event.jobResult() instanceof JobFailed) {
      incidentsBeforeJobFailed = incidents.size();
    }
  }

  @Override
  public void onOtherEvent(SparkListenerEvent event) {
    if (event instanceof GpuIncidentEvent) {
      incidents.add(parse(((GpuIncidentEvent) event).json()));
    } else if (event instanceof GpuDrainEvent) {
      drains.add(parse(((GpuDrainEvent) event).json()));
    } else if (event instanceof GpuQuarantineEvent) {
      quarantines.add(parse(((GpuQuarantineEvent) event).json()));
    }
  }

  @Override
  public void onExecutorAdded(SparkListenerExecutorAdded event) {
    added.add(event.executorId());
    lastAddedAt = event.time();
  }

  @Override
  public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    removedAt.putIfAbsent(event.executorId(), event.time());
    removals
        .computeIfAbsent(event.executorId(), id -> new CopyOnWriteArrayList<>())
        .add(event.reason());
  }

  @Override
  public void onTaskEnd(SparkListenerTaskEnd event) {
    if (event.reason() instanceof FetchFailed) {
      fetchFailures.incrementAndGet();
    } else if (event.reason() instanceof TaskFailedReason
        // A finished map task whose output was lost. It says that it counts, but it never does.
        && !(event.reason() instanceof Resubmitted$)
        && ((TaskFailedReason) event.reason()).countTowardsTaskFailures()) {
      charged.incrementAndGet();
    } else if (event.reason() instanceof ExecutorLostFailure) {
      spared.incrementAndGet();
    } else if (event.reason() instanceof Success$) {
      succeeded.incrementAndGet();
    }
  }

  public static JsonNode parse(String json) {
    try {
      return new ObjectMapper().readTree(json);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
