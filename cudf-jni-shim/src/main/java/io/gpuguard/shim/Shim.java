package io.gpuguard.shim;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** The native library. Holding an instance proves that it is loaded. Internal to the plugin. */
public final class Shim {
  private static @Nullable Shim loaded;

  public final Cuda cuda = new Cuda();
  public final DriverLog driverLog = new DriverLog();
  public final Nvml nvml = new Nvml();
  public final ProcessRecords records = new ProcessRecords();

  private Shim() {}

  /**
   * Unpacks the library into {@code directory} and loads it, once for this class loader.
   *
   * @throws IOException with the cause and the remedy in its message
   */
  public static synchronized Shim load(Path directory) throws IOException {
    if (loaded == null) {
      try (InputStream library = library()) {
        unpackAndLoad(library, directory);
      }
      loaded = new Shim();
    }
    return loaded;
  }

  /** The native library for this platform, as the jar holds it. */
  public static InputStream library() throws IOException {
    String os = System.getProperty("os.name");
    String arch = System.getProperty("os.arch").replace("amd64", "x86_64");
    String resource = "linux-" + arch + "/libgpuguard.so";
    InputStream in = os.equals("Linux") ? Shim.class.getResourceAsStream(resource) : null;
    if (in == null) {
      throw new IOException(
          "this jar has no shim for "
              + os
              + " on "
              + arch
              + ". Build the jar on that platform, which must be Linux");
    }
    return in;
  }

  private static void unpackAndLoad(InputStream library, Path directory) throws IOException {
    try {
      Path file = Files.createTempFile(Files.createDirectories(directory), "gpuguard", ".so");
      try {
        // Written in place: replacing the file would give up its owner-only mode.
        try (OutputStream out = Files.newOutputStream(file)) {
          byte[] buffer = new byte[16384];
          for (int n = library.read(buffer); n >= 0; n = library.read(buffer)) {
            out.write(buffer, 0, n);
          }
        }
        System.load(file.toAbsolutePath().toString());
      } finally {
        // Now, because a halt runs no clean-up.
        Files.deleteIfExists(file);
      }
    } catch (IOException | UnsatisfiedLinkError e) {
      throw new IOException(
          "the shim can't be loaded from "
              + directory
              + " ("
              + e
              + "). Set spark.gpuGuard.native.dir to a writable directory that is not mounted"
              + " noexec",
          e);
    }
  }

  /** Writes out what native code has printed and the C library still holds. May block for ever. */
  public native void flushOutput();

  /** Once the C exit handlers have run this long, the process ends with the code it was given. */
  public native void limitExitHandlers(long millis);

  /** Ends the process after a wait, running no shutdown hook and no C exit handler. */
  public native void exitAfter(long millis, int status);

  /** False where a debugger has taken that right. Ask only in a halt: it turns JVMTI on. */
  public native boolean canSuspend();

  /** A thread in native code runs on until it returns to Java. Returns whether this worked. */
  public native boolean suspend(Thread thread);

  public native void resume(Thread thread);

  /**
   * Takes NAME=VALUE, or NAME to unset it. Native code sees the change, and Java's map does not.
   */
  public native void setVariable(String assignment);
}
