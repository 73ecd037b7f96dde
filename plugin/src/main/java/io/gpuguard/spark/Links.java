package io.gpuguard.spark;

import java.io.IOException;
import java.io.InputStream;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.xbean.asm9.ClassReader;

/**
 * Resolves now all that one of this package's classes needs of Spark. The JVM would wait for each
 * call, which may first come in the middle of a halt.
 */
final class Links {
  private static final String OURS = "io/gpuguard/spark/";
  private static final ClassLoader LOADER = Links.class.getClassLoader();
  private static final Set<String> RESOLVED = ConcurrentHashMap.newKeySet();

  // Tags in a class file's constant pool.
  private static final int CLASS = 7;
  private static final int FIELD = 9;
  private static final int INTERFACE_METHOD = 11;

  private Links() {}

  /** Also initialises the class, which looks up what it reaches by reflection. */
  static void resolve(String simpleName) throws IOException, ReflectiveOperationException {
    String name = OURS + simpleName;
    if (RESOLVED.contains(name)) {
      return;
    }
    // The plugin's subclasses of Spark's classes are made without a constructor, so the superclass
    // may have any.
    boolean isNeverConstructed =
        Arrays.stream(load(name, true).getDeclaredConstructors())
            .anyMatch(
                one -> one.getParameterCount() == 0 && Modifier.isPrivate(one.getModifiers()));
    ClassReader pool;
    try (InputStream in = LOADER.getResourceAsStream(name + ".class")) {
      pool = new ClassReader(in);
    }
    char[] buffer = new char[pool.getMaxStringLength()];
    for (int item = 1; item < pool.getItemCount(); item++) {
      int at = pool.getItem(item);
      int tag = at == 0 ? 0 : pool.readByte(at - 1);
      if (tag == CLASS) {
        resolveClass(name, pool.readUTF8(at, buffer));
      } else if (tag >= FIELD && tag <= INTERFACE_METHOD) {
        int member = pool.getItem(pool.readUnsignedShort(at + 2));
        String owner = pool.readClass(at, buffer);
        String memberName = pool.readUTF8(member, buffer);
        if (!(isNeverConstructed
            && memberName.equals("<init>")
            && owner.equals(pool.getSuperName()))) {
          resolveMember(owner, memberName, pool.readUTF8(member + 2, buffer));
        }
      }
    }
    RESOLVED.add(name);
  }

  private static void resolveClass(String user, String name)
      throws IOException, ReflectiveOperationException {
    if (name.startsWith(user + "$")) {
      resolve(name.substring(OURS.length()));
    } else if (isSparks(name)) {
      load(name, false);
    }
  }

  @SuppressWarnings("ReturnValueIgnored") // Each look-up is made for its exception.
  private static void resolveMember(String owner, String name, String descriptor)
      throws ReflectiveOperationException {
    if (!isSparks(owner)) {
      return;
    }
    Class<?> type = load(owner, false);
    if (!descriptor.startsWith("(")) {
      type.getField(name);
      return;
    }
    MethodType signature = MethodType.fromMethodDescriptorString(descriptor, LOADER);
    if (name.equals("<init>")) {
      type.getConstructor(signature.parameterArray());
      return;
    }
    try {
      MethodHandles.lookup().findVirtual(type, name, signature);
    } catch (IllegalAccessException itIsStatic) {
      MethodHandles.lookup().findStatic(type, name, signature);
    }
  }

  private static boolean isSparks(String name) {
    return name.startsWith("org/apache/spark/");
  }

  private static Class<?> load(String name, boolean initialise) throws ClassNotFoundException {
    return Class.forName(name.replace('/', '.'), initialise, LOADER);
  }
}
