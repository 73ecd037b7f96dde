package io.gpuguard.spark;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.jspecify.annotations.Nullable;

/** Reaches what is private in Spark, or has another signature in each Scala version. */
final class Reflect {
  private Reflect() {}

  static Object field(Object owner, String name) throws IllegalAccessException {
    return FieldUtils.readField(owner, name, true);
  }

  /** Calls as Scala would: parameters that a later Spark has added get their defaults. */
  static void call(Object owner, String name, @Nullable Object... given)
      throws ReflectiveOperationException {
    Method method =
        Arrays.stream(owner.getClass().getMethods())
            .filter(candidate -> candidate.getName().equals(name))
            .findFirst()
            .orElseThrow(() -> new NoSuchMethodException(name));
    Object[] all = Arrays.copyOf(given, method.getParameterCount());
    for (int i = given.length; i < all.length; i++) {
      all[i] = owner.getClass().getMethod(name + "$default$" + (i + 1)).invoke(owner);
    }
    method.invoke(owner, all);
  }

  /** For a method that returns a Seq. */
  static <T> List<T> list(Object owner, String method) throws ReflectiveOperationException {
    return list(owner.getClass().getMethod(method).invoke(owner));
  }

  @SuppressWarnings("unchecked")
  static <T> List<T> list(Object scalaCollection) {
    List<T> list = new ArrayList<>();
    scala.collection.Iterator<T> all = ((scala.collection.Iterable<T>) scalaCollection).iterator();
    while (all.hasNext()) {
      list.add(all.next());
    }
    return list;
  }
}
