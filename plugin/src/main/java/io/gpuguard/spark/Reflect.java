package io.gpuguard.spark;

import java.util.ArrayList;
import java.util.List;
import org.apache.commons.lang3.reflect.FieldUtils;

/** Reaches what is private in Spark, or has another signature in each Scala version. */
final class Reflect {
  private Reflect() {}

  static Object field(Object owner, String name) throws IllegalAccessException {
    return FieldUtils.readField(owner, name, true);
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
