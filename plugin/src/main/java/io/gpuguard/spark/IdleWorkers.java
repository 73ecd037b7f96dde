package io.gpuguard.spark;

import java.io.IOException;
import java.lang.reflect.Field;
import java.net.Socket;
import java.util.List;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.python.PythonWorkerFactory;
import scala.Option;
import scala.Tuple2;
import scala.collection.mutable.Queue;
import scala.collection.mutable.WeakHashMap;

/** Spark's pool of idle Python workers. */
public final class IdleWorkers {
  private static final Field FACTORIES = Reflect.declared(SparkEnv.class, "pythonWorkers");
  private static final Field IDLE = Reflect.declared(PythonWorkerFactory.class, "idleWorkers");
  private static final Field PROCESSES =
      Reflect.declared(PythonWorkerFactory.class, "daemonWorkers");

  private IdleWorkers() {}

  @SuppressWarnings("unchecked")
  public static void evict(Integer process) throws IllegalAccessException, IOException {
    List<Tuple2<Object, Object>> factories;
    synchronized (SparkEnv.get()) {
      factories = Reflect.list(FACTORIES.get(SparkEnv.get()));
    }
    for (Tuple2<Object, Object> factory : factories) {
      synchronized (factory._2()) {
        WeakHashMap<Object, Object> processes =
            (WeakHashMap<Object, Object>) PROCESSES.get(factory._2());
        Option<Object> dead =
            ((Queue<Object>) IDLE.get(factory._2()))
                .dequeueFirst(worker -> processes.get(worker).contains(process));
        if (dead.isDefined()) {
          ((Socket) dead.get()).close();
        }
      }
    }
  }
}
