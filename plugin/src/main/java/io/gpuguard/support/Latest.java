package io.gpuguard.support;

import java.util.Collections;
import java.util.Map;
import java.util.Set;
import org.apache.commons.collections4.map.LRUMap;

/** Collections that keep only their latest members, because applications run for months. */
public final class Latest {
  /** Far more executors, stages or tasks than can still matter to a running job. */
  private static final int KEPT_IN_A_SET = 20_000;

  private Latest() {}

  /** When it is full, it drops the entry that was least recently used. */
  public static <K, V> Map<K, V> map(int size) {
    return new LRUMap<>(size, 16);
  }

  public static <T> Set<T> set() {
    return Collections.newSetFromMap(map(KEPT_IN_A_SET));
  }
}
