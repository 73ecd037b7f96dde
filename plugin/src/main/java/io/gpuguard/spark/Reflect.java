package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.jspecify.annotations.Nullable;

/** Reaches what is private in Spark, or has another signature in each Scala version. */
final class Reflect {
  private Reflect() {}

  /** For a class's initialiser, so that its feature is found at start not to work. */
  static Field declared(Class<?> owner, String name) {
    for (Field field : owner.getDeclaredFields()) {
      // Scala lengthens the name of a private field that another class uses.
      if (field.getName().equals(name) || field.getName().endsWith("$$" + name)) {
        field.setAccessible(true);
        return field;
      }
    }
    throw new NoSuchFieldError(owner.getSimpleName() + "." + name);
  }

  /** The same, for a method whose signature differs between releases. */
  static Method method(Class<?> owner, String name) {
    return Arrays.stream(owner.getMethods())
        .filter(candidate -> candidate.getName().equals(name))
        .findFirst()
        .orElseThrow(() -> new NoSuchMethodError(owner.getSimpleName() + "." + name));
  }

  static Object field(Object owner, String name) throws IllegalAccessException {
    return FieldUtils.readField(owner, name, true);
  }

  /** Calls as Scala would: parameters that a later Spark has added get their defaults. */
  static void call(Object owner, Method method, @Nullable Object... given)
      throws ReflectiveOperationException {
    Object[] all = Arrays.copyOf(given, method.getParameterCount());
    for (int i = given.length; i < all.length; i++) {
      all[i] = owner.getClass().getMethod(method.getName() + "$default$" + (i + 1)).invoke(owner);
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
