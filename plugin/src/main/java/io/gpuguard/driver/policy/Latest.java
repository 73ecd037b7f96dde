package io.gpuguard.driver.policy;

import java.util.LinkedHashSet;
import java.util.Set;

/** A set that keeps only its latest members, since applications run for months. */
final class Latest<T> {
  private static final int KEPT = 20_000;

  private final Set<T> members = new LinkedHashSet<>();

  void add(T member) {
    if (members.add(member) && members.size() > KEPT) {
      members.remove(members.iterator().next());
    }
  }

  void remove(T member) {
    members.remove(member);
  }

  boolean contains(T member) {
    return members.contains(member);
  }
}
