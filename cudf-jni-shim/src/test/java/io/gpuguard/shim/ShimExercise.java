package io.gpuguard.shim;

import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedNvml;
import io.gpuguard.simulated.SimulatedNvml.State;
import io.gpuguard.simulated.Workload;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.locks.LockSupport;

/** Calls every native method and exits with 20. For JVMs that Maven doesn't run: Arm, sanitized. */
final class ShimExercise {
  private ShimExercise() {}

  public static void main(String[] args) throws Exception {
    Shim shim = Shim.load(Paths.get(System.getProperty("java.io.tmpdir")));
    expect(0, shim.cuda.deviceCount());
    expect(false, shim.cuda.mayBeLoaded());
    shim.cuda.setCodes(new int[] {700}, new int[] {999});
    List<String> heard = listen(shim.driverLog);
    SimulatedCuda.load();
    shim.driverLog.registerIfLoaded();
    expect(DriverLog.State.COMPLETE, shim.driverLog.state());
    SimulatedCuda.open(1);
    expect(4, shim.cuda.deviceCount());
    expect(0, shim.cuda.call(-1, shim.cuda.ownContext(), Cuda.FREE_NOTHING));
    expect(true, shim.cuda.mayBeLoaded());
    Workload.launchIllegalWrite();
    expect(700, shim.cuda.call(1, 0, Cuda.QUERY_STREAM));
    expect(700, shim.cuda.call(1, 0, Cuda.SYNCHRONIZE));
    expect(700, Workload.synchronize());
    expect("[0 from null, 700 from cuCtxSynchronize]", heard.toString());
    // With no code listed, only the log can tell that this one is sticky, and only for that call.
    shim.cuda.setCodes(new int[0], new int[0]);
    expect(700, shim.cuda.probe(1, 0));
    expect(Cuda.CONFIRMED, shim.cuda.confirm(1, 0));
    expect(Cuda.NO_CONTEXT, shim.cuda.probe(0, 0));
    SimulatedCuda.Control.STICKY_LINES.apply(3);
    expect(0, shim.cuda.probe(1, 0));
    Thread other = new Thread(LockSupport::park);
    other.start();
    expect(true, shim.canSuspend() && shim.suspend(other));
    shim.resume(other);
    shim.driverLog.stopListening();

    SimulatedNvml gpus = SimulatedNvml.loadHealthy();
    expect(4, shim.nvml.start());
    long device = shim.nvml.deviceWith("GPU-" + shim.cuda.text(1, Cuda.UUID));
    expect(device, shim.nvml.deviceAt(1));
    expect(SimulatedCuda.uuid(1), shim.nvml.text(device, Nvml.UUID));
    expect(shim.cuda.text(1, Cuda.NAME), shim.nvml.text(device, Nvml.NAME));
    expect(shim.cuda.text(1, Cuda.PCI_BUS_ID), shim.nvml.text(device, Nvml.PCI_BUS_ID));
    expect("simulated", shim.nvml.text(device, Nvml.DRIVER_VERSION));
    State[] figures = {
      State.ECC,
      State.REMAP_PENDING,
      State.REMAP_FAILED,
      State.RETIREMENT_PENDING,
      State.RECOVERY_ACTION
    };
    for (int figure = 0; figure < figures.length; figure++) {
      expect(0L, shim.nvml.figure(device, figure));
      gpus.set(1, figures[figure], 1);
      expect(1L, shim.nvml.figure(device, figure));
    }
    expect(0, shim.nvml.processes(device).length);
    long events = shim.nvml.subscribe(device);
    gpus.raiseXid(1, 79);
    expect(79L, shim.nvml.awaitXid(events, device, 1000));
    shim.nvml.unsubscribe(events);
    expect(device, shim.nvml.narrow(device));
    shim.nvml.stop();
    expect(true, gpus.reset(1));
    expect(0, shim.cuda.startError());
    openTheRecords(shim);
    shim.limitExitHandlers(1000);

    System.out.println(
        "The shim works on " + System.getProperty("os.arch") + ", with the simulated driver.");
    shim.flushOutput();
    shim.exitAfter(1, 20);
  }

  /** The conformance program exercises the other side of the records. */
  private static void openTheRecords(Shim shim) throws Exception {
    ProcessRecords records = shim.records;
    Path home = Files.createTempDirectory("gpu-guard-");
    expect(false, records.open("/nowhere", 0, 2000, 60_000, true, true));
    Files.write(home.resolve("records"), new byte[records.size()]);
    expect(true, records.open(home.toString(), 0, 2000, 60_000, true, true));
    shim.setVariable("EXERCISE=1");
    shim.setVariable("EXERCISE");
    expect(null, records.read(0));
    expect(ProcessRecords.NO_FAULT, records.askFamily(ProcessRecords.UNDER_THE_JVM));
    expect(0, records.awaitNews(0, 1) + records.whyPythonIsUnhooked().length);
    records.signal(0, true);
    records.free(0);
    Files.delete(home.resolve("records"));
    Files.delete(home);
  }

  private static List<String> listen(DriverLog log) {
    List<String> heard = new ArrayList<>();
    log.listen(
        new DriverLog.Listener() {
          @Override
          public DriverLog.Answer callFailed(Thread thread, int code, String function) {
            expect("main", thread.getName());
            heard.add(code + " from " + function);
            return DriverLog.Answer.RETURN;
          }

          @Override
          public void exceptionThrown(Throwable thrown) {}

          @Override
          public void otherLineLogged() {}
        },
        false);
    return heard;
  }

  private static void expect(Object expected, Object actual) {
    if (!Objects.equals(expected, actual)) {
      throw new AssertionError("expected " + expected + " but got " + actual);
    }
  }
}
