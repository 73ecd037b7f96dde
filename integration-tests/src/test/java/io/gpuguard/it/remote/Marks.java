package io.gpuguard.it.remote;

import java.io.File;
import java.io.IOException;
import java.io.Serializable;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;

/** Signals between the test and its executor processes. */
public final class Marks implements Serializable {
  private static final long serialVersionUID = 1;

  private final String prefix;

  public Marks(File directory) {
    prefix = new File(directory, UUID.randomUUID() + ".").getPath();
  }

  /** Returns true to the first caller in any process. */
  public boolean set(String name) throws IOException {
    return file(name).createNewFile();
  }

  public boolean isSet(String name) {
    return file(name).exists();
  }

  public void await(String name) throws Exception {
    until(() -> isSet(name));
  }

  public File file(String name) {
    return new File(prefix + name);
  }

  /** Awaitility for executors, which have no test libraries. */
  public static void until(Callable<Boolean> condition) throws Exception {
    long deadline = System.nanoTime() + TimeUnit.MINUTES.toNanos(3);
    while (!condition.call()) {
      if (System.nanoTime() > deadline) {
        throw new IllegalStateException("the condition never held");
      }
      Thread.sleep(5);
    }
  }
}
