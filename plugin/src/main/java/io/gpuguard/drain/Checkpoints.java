package io.gpuguard.drain;

import static java.util.stream.Collectors.toList;

import io.gpuguard.protocol.MissingCheckpoint;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Text;
import io.gpuguard.spark.ExecutorControl;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.MapOutputs;
import io.gpuguard.support.Threads;
import java.util.ArrayDeque;
import java.util.Collection;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.commons.lang3.ObjectUtils;
import org.apache.spark.SparkContext;
import org.jspecify.annotations.Nullable;

/**
 * Tracks the blocks of local checkpoints that halted executors held. Spark can't compute those
 * blocks again.
 */
final class Checkpoints {
  /** The blocks of one halted executor. */
  private static final class Held {
    final String incidentId;
    final Set<String> blocks;
    final Set<String> lost = new HashSet<>();
    long movedAt = Long.MAX_VALUE;

    Held(String incidentId, List<String> blocks) {
      this.incidentId = incidentId;
      this.blocks = new HashSet<>(blocks);
    }
  }

  private final SparkContext spark;
  private final Features features;

  /** The latest halt first, since a block may have been moved twice. */
  private final Deque<Held> halts = new ArrayDeque<>();

  Checkpoints(SparkContext spark, Features features) {
    this.spark = spark;
    this.features = features;
  }

  /** Returns those of the halted executor's blocks that belong to local checkpoints. */
  List<String> moving(Incident incident, List<String> blocks) {
    List<String> own = blocks.stream().filter(this::isInUse).collect(toList());
    if (!own.isEmpty()) {
      halts.addFirst(new Held(incident.id, own));
    }
    return own;
  }

  /** Returns how many were lost, or null if none was. */
  @Nullable Integer moved(Incident incident, Collection<String> saved) {
    for (Held held : halts) {
      if (held.incidentId.equals(incident.id)) {
        held.movedAt = Threads.now();
        held.lost.addAll(held.blocks);
        saved.forEach(held.lost::remove);
        return held.lost.isEmpty() ? null : held.lost.size();
      }
    }
    return null;
  }

  /** A task that missed a block while it was moving runs again, at no charge. */
  MissingCheckpoint.Answer answer(MissingCheckpoint missing) {
    MissingCheckpoint.Answer answer = new MissingCheckpoint.Answer();
    Held held =
        halts.stream().filter(one -> one.blocks.contains(missing.block)).findFirst().orElse(null);
    if (held == null) {
      return answer;
    }
    answer.moving = held.movedAt == Long.MAX_VALUE;
    if (held.lost.contains(missing.block)) {
      answer.whyLost =
          "spark-gpu-guard halted the executor that held block "
              + missing.block
              + ", for GPU incident "
              + held.incidentId
              + ", and could not save "
              + Text.count(held.lost.size(), "block")
              + " of local checkpoints. A reliable checkpoint survives a halt.";
    } else if (!answer.moving
        && Threads.now() - ObjectUtils.defaultIfNull(missing.task.ranMillis, 0L) <= held.movedAt) {
      new ExecutorControl(spark, features)
          .runAgain(
              missing.executorId,
              id -> id == missing.task.taskId,
              "spark-gpu-guard was moving block " + missing.block + " off a halted executor");
    }
    return answer;
  }

  void forgetWhatIsGone() {
    halts.removeIf(held -> held.blocks.stream().noneMatch(this::isInUse));
  }

  private boolean isInUse(String block) {
    return Boolean.TRUE.equals(
        features.get(Feature.DRAIN, () -> MapOutputs.isLocalCheckpoint(spark, block)));
  }
}
