package io.gpuguard.simulated;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.Locale;

/** Steers the four devices of the simulated NVML, for every process that shares the directory. */
public final class SimulatedNvml {
  public static final String DIRECTORY_VARIABLE = "SIMULATED_NVML_DIR";
  public static final String MIG_UUID = "MIG-510000ff-0000-0000-0000-000000000000";

  public static final int XID_EVENT = 0x8;
  public static final long NO_INSTANCE = 0xffffffffL;

  /** The id of the instance that has {@link #MIG_UUID}. */
  public static final long MIG_INSTANCE = 3;

  /** From HANG on, they are about the whole library, and are set on device 0. */
  public enum State {
    LOST,
    ECC,
    REMAP_PENDING,
    REMAP_FAILED,
    RETIREMENT_PENDING,
    RECOVERY_ACTION,
    /** Bytes, of 16 GiB. */
    MEMORY_USED,
    /** The id of the process that holds that memory. */
    MEMORY_HOLDER,
    CLOCK_EVENTS,
    OTHER_MODEL,
    /** Every call about the device answers 999. */
    UNKNOWN_ERROR,
    /** How many the process can see. */
    MIG_INSTANCES,
    HANG,
    /** The code that nvmlInit returns. */
    INIT_ERROR,
    /** It has no events but Xids. */
    OLD_DRIVER,
    UNSUPPORTED,
    /** How many of the devices are not installed. */
    ABSENT
  }

  private final Path directory;

  public SimulatedNvml(Path directory) {
    this.directory = directory;
  }

  /** The devices that this process sees. */
  public static SimulatedNvml ofThisProcess() {
    return new SimulatedNvml(Paths.get(System.getenv(DIRECTORY_VARIABLE)));
  }

  /** Loads the library into this process, with every device healthy. */
  public static SimulatedNvml loadHealthy() throws IOException {
    Libraries.load("libnvidia-ml.so.1");
    SimulatedNvml nvml = ofThisProcess();
    for (File file : Files.createDirectories(nvml.directory).toFile().listFiles()) {
      Files.delete(file.toPath());
    }
    return nvml;
  }

  /** Puts the library in the directory, for another process's library path. */
  public void install() throws IOException {
    Libraries.unpack("libnvidia-ml.so.1", Files.createDirectories(directory));
  }

  public void set(int device, State state, long value) {
    try {
      Path draft = Files.createTempFile(directory, "draft", "");
      Files.write(draft, Long.toString(value).getBytes(US_ASCII));
      Path file = directory.resolve(device + "." + state.name().toLowerCase(Locale.ROOT));
      Files.move(draft, file, StandardCopyOption.ATOMIC_MOVE);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** As nvidia-smi -r does, it fails while any process has NVML open. */
  public boolean reset(int device) {
    for (String client : directory.toFile().list((dir, name) -> name.endsWith(".client"))) {
      if (new File("/proc", client.replace(".client", "")).exists()) {
        return false;
      }
    }
    set(device, State.RECOVERY_ACTION, 0);
    return true;
  }

  public void raiseXid(int device, int xid) {
    raise(device, XID_EVENT, xid, NO_INSTANCE);
  }

  public void raise(int device, int eventType, int data, long migInstance) {
    try {
      Files.write(
          directory.resolve(device + ".events"),
          (eventType + " " + data + " " + migInstance + "\n").getBytes(US_ASCII),
          StandardOpenOption.CREATE,
          StandardOpenOption.APPEND);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
