package io.gpuguard.driver;

import com.codahale.metrics.MetricRegistry;
import io.gpuguard.config.Settings;
import io.gpuguard.driver.record.Records;
import io.gpuguard.incident.ExecutorStatus;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Summary;
import io.gpuguard.spark.DriverInternals;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Collectors;
import org.apache.commons.lang3.SerializationUtils;
import org.apache.spark.SparkContext;

/** Puts the driver's parts together, and answers the executors. */
final class Supervisor {
  private static final long TICK_MILLIS = 500;

  private final SparkContext spark;
  private final DriverInternals internals;
  private final Records records;
  private final Court court;
  private final String postscript;
  private final CountDownLatch stopped = new CountDownLatch(1);
  private final Optionally judging =
      new Optionally("could not judge an incident, so Spark charges its tasks");

  Supervisor(SparkContext spark, Settings settings, MetricRegistry metrics, String postscript) {
    this.spark = spark;
    this.postscript = postscript;
    internals = new DriverInternals(spark);
    records = new Records(settings.incidentDir, spark.hadoopConfiguration(), internals, metrics);
    boolean quarantining = settings.halts && settings.quarantineEnabled && !spark.isLocal();
    Judge judge =
        new Judge(
            settings,
            quarantining,
            spark.master().startsWith("k8s"),
            new SparkCluster(spark, internals, records, metrics));
    court = new Court(judge, settings.haltDeadline / 5);
    new FleetGauges(metrics, court).register();
  }

  void start() {
    internals.listen(court);
    Substitutes substitutes = new Substitutes(internals);
    everyTick(
        "quarantine",
        () -> {
          court.tick();
          records.tick();
        });
    // On a thread of its own, because the cluster manager may be slow to answer.
    everyTick(
        "substitutes",
        () ->
            substitutes.update(
                court.read(
                    judge ->
                        judge.fleet.members().stream()
                            .filter(m -> m.parked)
                            .map(m -> m.id)
                            .collect(Collectors.toList()))));
    // Loads now the classes that the first halt would wait for.
    Threads.start("rehearsal", () -> Summary.of(SerializationUtils.clone(new Incident())));
  }

  private void everyTick(String name, Optionally.Work work) {
    Optionally ticking = new Optionally("met an error on its " + name + " thread");
    Threads.start(
        name,
        () -> {
          while (!Threads.await(stopped, Threads.now() + TICK_MILLIS) && !spark.isStopped()) {
            ticking.run(work);
          }
        });
  }

  /** Returns whether the executor is parked. */
  boolean status(ExecutorStatus status) {
    return !spark.isStopped() && court.status(status);
  }

  /** Returns whether the incident is on record. If not, the executor prints it. */
  boolean incident(Incident incident) {
    judging.run(() -> court.link(incident));
    String summary = Summary.of(incident);
    // Before the ruling: that may fail a job, and the application may stop at once.
    boolean recorded = records.add(incident, summary);
    // Sparing the tasks of an incident that was not counted could loop for ever.
    boolean counted = !spark.isStopped() && judging.run(() -> court.rule(incident));
    if (incident.halted && spark.isLocal()) {
      // The executor's exit is this process's.
      stop();
    } else if (incident.halted && counted) {
      internals.remove(incident.executorId, Incident.EXIT_CODE, summary);
    }
    return recorded;
  }

  void stop() {
    stopped.countDown();
    records.close(postscript);
  }
}
