package io.gpuguard.support;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;

/** Collections that keep only their latest members, since applications run for months. */
public final class Latest<T> {
  private static final int KEPT = 20_000;

  private final Set<T> members = Collections.newSetFromMap(map(KEPT));

  /** It drops the entry that was added first. */
  public static <K, V> Map<K, V> map(int size) {
    return new LinkedHashMap<K, V>() {
      private static final long serialVersionUID = 1;

      @Override
      protected boolean removeEldestEntry(Map.Entry<K, V> eldest) {
        return size() > size;
      }
    };
  }

  /** Returns whether it is new. */
  public boolean add(T member) {
    return members.add(member);
  }

  public void remove(T member) {
    members.remove(member);
  }

  public boolean contains(T member) {
    return members.contains(member);
  }
}
