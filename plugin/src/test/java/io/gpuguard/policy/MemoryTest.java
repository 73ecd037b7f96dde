package io.gpuguard.policy;

import static io.gpuguard.policy.Rig.hardware;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.record.Samples;
import io.gpuguard.support.Latest;
import java.lang.reflect.Field;
import java.util.ArrayDeque;
import java.util.Collection;
import java.util.Collections;
import java.util.Deque;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.junit.jupiter.api.Test;

/** Applications run for months. */
class MemoryTest {
  private static final long HOUR = 3_600_000;
  private final Rig rig = new Rig();

  @Test
  void nothingIsKeptOnceItsTimeIsOver() {

    rig.job(0, 10);
    rig.report(hardware(rig.incident(0, 10, 0)));
    rig.fault(1, 10, 1);
    rig.succeed(rig.launch(2), 10, 2);
    rig.releaseAll();
    // Neither the job's end nor the last executor's is announced.
    rig.policy.tick(rig.now + 48 * HOUR);
    assertThat(size(rig.policy)).isZero();
  }

  @Test
  void aGpuThatHasBeenInManyPodsTakesNoMoreMemory() {
    rig.leave(rig.launch("pod", Samples.gpu(0), null));
    long before = size(rig.policy);
    for (int pod = 0; pod < 100; pod++) {
      rig.leave(rig.launch("pod-" + pod, Samples.gpu(0), null));
    }
    assertThat(size(rig.policy)).isEqualTo(before);
  }

  /** The entries in all of the policy's collections, but for those that bound themselves. */
  private static long size(Object policy) {
    long entries = 0;
    Set<Object> seen = Collections.newSetFromMap(new IdentityHashMap<>());
    Deque<Object> parts = new ArrayDeque<>();
    for (Object part = policy; part != null; part = parts.poll()) {
      if (part.getClass() == Latest.set().getClass()) {
        continue;
      }
      if (part instanceof Map || part instanceof Collection) {
        Collection<?> values =
            part instanceof Map ? ((Map<?, ?>) part).values() : (Collection<?>) part;
        entries += values.size();
        parts.addAll(values);
      } else if (part.getClass().getPackage() == Policy.class.getPackage()
          && !(part instanceof Rig)
          && seen.add(part)) {
        for (Field field : FieldUtils.getAllFields(part.getClass())) {
          field.setAccessible(true);
          Optional.ofNullable(read(field, part)).ifPresent(parts::add);
        }
      }
    }
    return entries;
  }

  private static Object read(Field field, Object owner) {
    try {
      return field.get(owner);
    } catch (IllegalAccessException e) {
      throw new AssertionError(e);
    }
  }
}
