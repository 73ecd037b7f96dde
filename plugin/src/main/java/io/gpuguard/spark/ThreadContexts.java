package io.gpuguard.spark;

import io.gpuguard.support.BestEffort;
import java.lang.ref.Reference;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskContext$;
import org.jspecify.annotations.Nullable;

/** Reads another thread's TaskContext, which Spark keeps in a thread-local variable. */
public final class ThreadContexts {
  private static final BestEffort READING =
      new BestEffort("can't tell which task a thread works for, so a halt stops every task");

  private ThreadContexts() {}

  public static @Nullable TaskContext of(Thread thread) {
    return READING.get(() -> find(thread));
  }

  @SuppressWarnings("ReferenceEquality")
  private static @Nullable TaskContext find(Thread thread) throws IllegalAccessException {
    // Spark opens java.lang to reflection in every executor.
    Object variables = FieldUtils.readField(thread, "threadLocals", true);
    for (Object entry :
        variables == null ? new Object[0] : (Object[]) Reflect.field(variables, "table")) {
      Object value = entry == null ? null : FieldUtils.readField(entry, "value", true);
      if (value instanceof TaskContext && ((Reference<?>) entry).get() == variable()) {
        return (TaskContext) value;
      }
    }
    return null;
  }

  private static Object variable() throws IllegalAccessException {
    return Reflect.field(TaskContext$.MODULE$, "taskContext");
  }
}
