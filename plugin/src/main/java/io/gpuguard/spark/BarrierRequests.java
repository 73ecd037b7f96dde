package io.gpuguard.spark;

import java.lang.reflect.Field;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.TaskContext;
import org.apache.spark.rpc.RpcEndpointRef;

/**
 * Puts a check before barrier() and allGather(), in which a task sends a message to its peers
 * through the driver.
 */
public final class BarrierRequests {
  private static final Field COORDINATOR =
      Reflect.declared(BarrierTaskContext.class, "barrierCoordinator");

  private BarrierRequests() {}

  public static void precede(TaskContext task, Runnable check) throws IllegalAccessException {
    COORDINATOR.set(task, CheckedEndpoint.after(check, (RpcEndpointRef) COORDINATOR.get(task)));
  }
}
