package io.gpuguard.it.remote;

import ai.rapids.cudf.FatalSubclass;
import io.gpuguard.it.harness.Artifacts;
import java.io.File;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;

/** The simulated context stays alive in these: the type alone must do. */
public enum TypedFailure {
  BARE(
      () -> {
        throw Faults.fatal();
      }),
  SUBCLASS(
      () -> {
        throw new FatalSubclass(700);
      }),
  CAUSE(
      () -> {
        throw new IOException(new IllegalStateException(Faults.fatal()));
      }),
  SUPPRESSED(
      () -> {
        IOException outer = new IOException("closing");
        outer.addSuppressed(Faults.fatal());
        throw outer;
      }),
  UNSERIALISABLE(
      () -> {
        throw new Unserialisable(Faults.fatal());
      }),
  OTHER_CLASS_LOADER(
      () -> {
        URL[] cudf = {new File(Artifacts.cudf()).toURI().toURL()};
        throw Faults.cudf(new URLClassLoader(cudf, null), "CudaFatalException", "isolated", 700);
      });

  public final Act fault;

  TypedFailure(Act fault) {
    this.fault = fault;
  }

  private static final class Unserialisable extends Exception {
    private final Object lock = new Object();

    Unserialisable(Throwable cause) {
      super(cause);
    }
  }
}
