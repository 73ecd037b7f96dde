package io.gpuguard.driver;

import io.gpuguard.config.Settings;
import io.gpuguard.driver.policy.Actions;
import io.gpuguard.driver.policy.Policy;
import io.gpuguard.driver.policy.Scheduler;
import io.gpuguard.incident.Drain;
import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Json;
import io.gpuguard.incident.Roots;
import io.gpuguard.incident.Summary;
import io.gpuguard.protocol.IncidentReport;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.Collections;
import org.apache.commons.lang3.SerializationUtils;

/**
 * Takes a made-up incident through a policy that does nothing. Loading classes is most of a first
 * halt.
 */
final class Rehearsal {
  private Rehearsal() {}

  static void run(Settings settings, Scheduler scheduler, Incidents incidents) {
    Incident sample = incidents.blank("");
    sample.halted = true;
    sample.tasks.add(new Incident.Task());
    sample.work = Arrays.asList(new Incident.Work());
    sample.exception = new Incident.Thrown();
    sample.drain = Drain.of(Drain.Outcome.NOTHING_TO_HAND_ON);
    // With no GPU yet, so that the real policy learns of none.
    Incident incident =
        incidents.completed(SerializationUtils.clone(new IncidentReport(sample)).incident);
    incident.gpu = Gpu.of("GPU-0", null, null, "0");
    new Roots().add(new Roots.Brief(incident));
    Summary.of(incident);
    Json.write(incident);
    SerializationUtils.clone(new IncidentReport.Receipt(true, null));

    Actions none =
        (Actions)
            Proxy.newProxyInstance(
                Actions.class.getClassLoader(),
                new Class<?>[] {Actions.class},
                (proxy, method, arguments) -> null);
    Policy policy = new Policy(settings, scheduler, none);
    policy.jobStarted(0, Collections.singleton(0), 0);
    policy.incident(incident, 1);
  }
}
