package io.gpuguard.spark;

import java.lang.reflect.Field;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.DAGScheduler;
import scala.collection.immutable.Set;

/** Changes limits that Spark read once, at its start, and keeps in private fields. */
public final class LimitInternals {
  private static final String COUNTED_PODS = "failedExecutorIds";

  private static final Field STAGE_ATTEMPTS =
      Reflect.declared(DAGScheduler.class, "maxConsecutiveStageAttempts");

  private LimitInternals() {}

  public static void addStageAttempts(SparkContext spark, int more) throws IllegalAccessException {
    add(spark.dagScheduler(), STAGE_ATTEMPTS.getName(), more);
  }

  /** In cluster mode, where YARN's application master is in this JVM. */
  public static void addOneToYarnsBudget() throws ReflectiveOperationException {
    Object companion =
        Class.forName("org.apache.spark.deploy.yarn.ApplicationMaster$")
            .getField("MODULE$")
            .get(null);
    Object master =
        Reflect.field(companion, "org$apache$spark$deploy$yarn$ApplicationMaster$$master");
    add(master, "maxNumExecutorFailures", 1);
  }

  /** Marks its pod's failure as counted already. Which class counts depends on the version. */
  public static void exemptPod(SparkContext spark, String executorId)
      throws ReflectiveOperationException {
    Object backend = spark.schedulerBackend();
    for (Field field : backend.getClass().getDeclaredFields()) {
      Object part = Reflect.field(backend, field.getName());
      if (part != null && FieldUtils.getField(part.getClass(), COUNTED_PODS, true) != null) {
        // By reflection, because its return type differs between Scala versions.
        Object counted =
            Set.class
                .getMethod("$plus", Object.class)
                .invoke(Reflect.field(part, COUNTED_PODS), Long.valueOf(executorId));
        FieldUtils.writeField(part, COUNTED_PODS, counted, true);
        return;
      }
    }
    throw new NoSuchFieldException(COUNTED_PODS);
  }

  private static void add(Object owner, String limit, int more) throws IllegalAccessException {
    long sum = (long) (Integer) Reflect.field(owner, limit) + more;
    FieldUtils.writeField(owner, limit, (int) Math.min(sum, Integer.MAX_VALUE), true);
  }
}
