package io.gpuguard.it.comparison;

import io.gpuguard.it.comparison.Choices.OnError;
import io.gpuguard.it.comparison.Choices.Shares;
import io.gpuguard.it.comparison.Choices.Where;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Programs;
import io.gpuguard.it.remote.Rapids;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedCuda.Control;
import io.gpuguard.simulated.Workload;
import java.io.Serializable;
import java.sql.Connection;
import java.sql.Statement;
import java.util.Map;
import java.util.Properties;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskContext$;
import org.apache.spark.util.TaskCompletionListener;

/** What a composed workload does with each row on its executor, as its {@link Choices} say. */
final class GpuStep implements Serializable {
  private static final long serialVersionUID = 1;
  private static final long TIME_OUT_SECONDS = 2;
  private static final Object MONITOR = new Object();
  private static final Semaphore PERMIT = new Semaphore(1, true);
  private static final ExecutorService POOL = Executors.newFixedThreadPool(2);
  private static final AtomicReference<FutureTask<Long>> LATEST_CALL = new AtomicReference<>();
  private static final Map<TaskContext, Object> OF_THE_TASK = new ConcurrentHashMap<>();

  private final Choices choices;
  private final String database;
  private final long lockKey = new Random().nextLong();
  private final Programs programs;

  GpuStep(Choices choices, Marks marks, String database) {
    this.choices = choices;
    this.database = database;
    programs = new Programs(marks, choices.of(Choices.Logs.class).ordinal());
  }

  Long apply(long value, boolean faults) throws Exception {
    TaskContext task = TaskContext.get();
    switch (choices.of(Shares.class)) {
      case MONITOR:
        synchronized (MONITOR) {
          return execute(prepare(value, faults)).get();
        }
      case PERMIT:
        if (OF_THE_TASK.putIfAbsent(task, PERMIT) == null) {
          PERMIT.acquire();
          task.addTaskCompletionListener((TaskCompletionListener) done -> PERMIT.release());
        }
        break;
      case GPU_SEMAPHORE:
        if (OF_THE_TASK.putIfAbsent(task, PERMIT) == null) {
          Rapids.acquireGpuSemaphore(task);
        }
        break;
      case FUTURE_WITH_TIME_OUT:
        return inTurnOrNull(value, faults);
      case ROW_LOCK:
        return underARowLock(value, faults);
      case NOTHING:
        break;
    }
    return execute(prepare(value, faults)).get();
  }

  /** Each call waits for the one before it, whichever task made that. */
  private Long inTurnOrNull(long value, boolean faults) throws Exception {
    FutureTask<Long> call = prepare(value, faults);
    try {
      FutureTask<Long> before = LATEST_CALL.get();
      try {
        if (before != null) {
          before.get(TIME_OUT_SECONDS, TimeUnit.SECONDS);
        }
      } catch (ExecutionException notThisTasksError) {
        LATEST_CALL.compareAndSet(before, null);
      }
      LATEST_CALL.set(call);
      return execute(call).get(TIME_OUT_SECONDS, TimeUnit.SECONDS);
    } catch (TimeoutException | InterruptedException tooSlow) {
      return null;
    }
  }

  private Long underARowLock(long value, boolean faults) throws Exception {
    try (Connection connection = new org.postgresql.Driver().connect(database, new Properties());
        Statement statement = connection.createStatement()) {
      statement.execute("insert into locks values (" + lockKey + ") on conflict do nothing");
      connection.setAutoCommit(false);
      statement.execute("select * from locks where id = " + lockKey + " for update");
      return execute(prepare(value, faults)).get();
    }
  }

  private FutureTask<Long> prepare(long value, boolean faults) throws Exception {
    TaskContext task = TaskContext.get();
    int gpu = Faults.myGpu();
    Callable<Long> call =
        choices.has(Where.CHILD)
            ? programs.askingAChild(gpu, value, faults)
            : choices.has(Where.DETACHED_SERVER)
                ? programs.askingTheServer(gpu, value, faults)
                : () -> inThisProcess(gpu, value, faults);
    return new FutureTask<>(
        () -> {
          if (choices.has(Where.POOL_WITH_CONTEXT)) {
            TaskContext$.MODULE$.setTaskContext(task);
          } else if (choices.has(Where.POOL_WITHOUT_CONTEXT)) {
            TaskContext$.MODULE$.unset();
          }
          Long result = call.call();
          return result != null ? result : onError(value);
        });
  }

  private Future<Long> execute(FutureTask<Long> call) throws Exception {
    if (choices.has(Where.POOL_WITH_CONTEXT) || choices.has(Where.POOL_WITHOUT_CONTEXT)) {
      POOL.execute(call);
    } else {
      call.run();
    }
    return call;
  }

  /** Null if CUDA returns an error. */
  private Long inThisProcess(int gpu, long value, boolean faults) {
    SimulatedCuda.open(gpu);
    if (faults) {
      Control.STICKY_LINES.apply(choices.of(Choices.Logs.class).ordinal());
      Workload.launchIllegalWrite();
    }
    return Workload.synchronize() == 0 ? value : null;
  }

  private Long onError(long value) {
    if (choices.has(OnError.RAISES)) {
      throw new IllegalStateException("simulated CUDA error");
    }
    return choices.has(OnError.WRITES_NULL)
        ? null
        : Long.valueOf(choices.has(OnError.IGNORES) ? Faults.GARBAGE : value);
  }
}
