package io.gpuguard.child;

import io.gpuguard.shim.Shim;
import java.util.HashMap;
import java.util.Map;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.jspecify.annotations.Nullable;

/**
 * Sets variables for native code in this JVM and for every process that it starts, and can put them
 * back.
 */
final class ChildEnvironment {
  private final Shim shim;
  private final Map<String, String> javas;
  private final Map<String, @Nullable String> before = new HashMap<>();

  @SuppressWarnings("unchecked")
  ChildEnvironment(Shim shim) throws IllegalAccessException {
    this.shim = shim;
    // Spark gives each Python worker this map, and Java has no public way to change it.
    javas = (Map<String, String>) FieldUtils.readField(System.getenv(), "m", true);
  }

  void set(String name, String value) {
    before.put(name, System.getenv(name));
    change(name, value);
  }

  /** In local mode the JVM outlives the application. */
  void restore() {
    before.forEach(this::change);
  }

  private void change(String name, @Nullable String value) {
    shim.setVariable(value == null ? name : name + "=" + value);
    if (value == null) {
      javas.remove(name);
    } else {
      javas.put(name, value);
    }
  }
}
