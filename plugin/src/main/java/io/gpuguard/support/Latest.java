package io.gpuguard.support;

import java.util.LinkedHashSet;
import java.util.Set;

/** A set that keeps only its latest members, since applications run for months. */
public final class Latest<T> {
  private static final int KEPT = 20_000;

  private final Set<T> members = new LinkedHashSet<>();

  /** Returns whether it is new. */
  public boolean add(T member) {
    boolean added = members.add(member);
    if (members.size() > KEPT) {
      members.remove(members.iterator().next());
    }
    return added;
  }

  public void remove(T member) {
    members.remove(member);
  }

  public boolean contains(T member) {
    return members.contains(member);
  }
}
