package io.gpuguard.shim;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedCuda.Control;
import io.gpuguard.simulated.SimulatedNvml;
import io.gpuguard.simulated.SimulatedNvml.State;
import io.gpuguard.simulated.Workload;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Timeout(120)
class ShimTest {
  @TempDir Path temp;
  private Shim shim;

  @BeforeEach
  void load() throws IOException {
    shim = Shim.load(temp);
    Control.RESET.apply();
  }

  @Test
  void createsNoContextAndInitialisesNothing() {
    assertThat(shim.cuda.deviceCount()).isZero();
    SimulatedCuda.open(1);
    assertThat(shim.cuda.deviceCount()).isEqualTo(4);
    assertThat(shim.cuda.call(0, 0, Cuda.FREE_NOTHING)).isEqualTo(Cuda.NO_CONTEXT);
    assertThat(Control.COUNT_RETAINS.apply(0)).isZero();
  }

  @Test
  void returnsTheDriversCodeAndLeavesTheThreadAsItWas() {
    SimulatedCuda.open(1);
    shim.cuda.deviceCount();
    Control.KILL.apply(716);
    Workload.openOwnContext();
    long own = shim.cuda.ownContext();
    for (int step = Cuda.FREE_NOTHING; step <= Cuda.SYNCHRONIZE; step++) {
      assertThat(shim.cuda.call(1, 0, step)).isEqualTo(716);
      assertThat(shim.cuda.call(-1, own, step)).isZero();
    }
    assertThat(shim.cuda.ownContext()).isEqualTo(own);
    assertThat(Control.COUNT_RETAINS.apply(1)).isOne();
    assertThat(Control.COUNT_REFUSALS.apply()).isZero();
  }

  @Test
  void cudaAndNvmlNameADeviceAlike() throws IOException {
    SimulatedNvml.loadHealthy();
    SimulatedCuda.open(2);
    shim.cuda.deviceCount();
    assertThat(shim.nvml.start()).isEqualTo(4);
    long device = shim.nvml.deviceWith("GPU-" + shim.cuda.text(2, Cuda.UUID));
    assertThat(device).isEqualTo(shim.nvml.deviceAt(2));
    assertThat(shim.nvml.text(device, Nvml.UUID)).isEqualTo(SimulatedCuda.uuid(2));
    assertThat(shim.nvml.text(device, Nvml.NAME)).isEqualTo(shim.cuda.text(2, Cuda.NAME));
    assertThat(shim.nvml.text(device, Nvml.PCI_BUS_ID))
        .isEqualTo(shim.cuda.text(2, Cuda.PCI_BUS_ID))
        .isEqualTo("0000:03:00.0");
  }

  @Test
  void readsHealthAndXids() throws IOException {
    SimulatedNvml gpus = SimulatedNvml.loadHealthy();
    shim.nvml.start();
    long device = shim.nvml.deviceAt(1);
    long events = shim.nvml.subscribe(device);
    gpus.set(1, State.ECC, 7);
    gpus.set(1, State.REMAP_FAILED, 1);
    gpus.set(1, State.RECOVERY_ACTION, 2);
    gpus.raiseXid(0, 13);
    gpus.raiseXid(1, 48);
    assertThat(shim.nvml.figure(device, Nvml.UNCORRECTED_ECC)).isEqualTo(7);
    assertThat(shim.nvml.figure(device, Nvml.ROW_REMAP_PENDING)).isZero();
    assertThat(shim.nvml.figure(device, Nvml.ROW_REMAP_FAILED)).isOne();
    assertThat(shim.nvml.figure(device, Nvml.PAGE_RETIREMENT_PENDING)).isZero();
    assertThat(shim.nvml.figure(device, Nvml.RECOVERY_ACTION)).isEqualTo(2);
    assertThat(shim.nvml.awaitXid(events, device, 0)).isEqualTo(48);
    assertThat(shim.nvml.awaitXid(events, device, 0)).isEqualTo(Nvml.TIMEOUT);
    shim.nvml.unsubscribe(events);
    gpus.set(0, State.UNSUPPORTED, 1);
    assertThat(shim.nvml.figure(device, Nvml.RECOVERY_ACTION)).isNegative();
    assertThat(shim.nvml.subscribe(device)).isNegative();
    gpus.set(1, State.LOST, 1);
    assertThat(shim.nvml.figure(device, Nvml.UNCORRECTED_ECC)).isEqualTo(Nvml.GPU_IS_LOST);
  }

  @Test
  void exitsPastAStuckExitHandlerAndLeavesNoFile() throws Exception {
    Path directory = temp.resolve("made on demand");
    assertThat(child(directory, "-Dos.name=Linux")).isEqualTo("exit 20: ");
    assertThat(directory).isEmptyDirectory();
  }

  @Test
  void namesAPlatformThatItLacks() throws Exception {
    assertThat(child(temp, "-Dos.arch=ppc64le")).contains("no shim for Linux on ppc64le", "Build");
  }

  @Test
  void namesTheRemedyForANoexecDirectory() throws Exception {
    Path mount = Files.createDirectory(temp.resolve("mount"));
    String script = "mount -t tmpfs -o noexec none \"$0\" || exit 77; exec \"$@\"";
    assumeTrue(new ProcessBuilder("sh", "-c", "unshare -rm true").start().waitFor() == 0);
    String output =
        child(mount, "-Dos.name=Linux", "unshare", "-rm", "sh", "-c", script, mount.toString());
    assumeTrue(!output.startsWith("exit 77"));
    assertThat(output).contains("failed to map segment", "spark.gpuGuard.native.dir", "noexec");
  }

  private String child(Path directory, String option, String... wrapper) throws Exception {
    List<String> command = new ArrayList<>(Arrays.asList(wrapper));
    command.add(System.getProperty("java.home") + "/bin/java");
    command.addAll(Arrays.asList("-cp", System.getProperty("java.class.path"), option));
    command.addAll(Arrays.asList(Child.class.getName(), directory.toString()));
    Path output = temp.resolve("output");
    int status = new ProcessBuilder(command).redirectOutput(output.toFile()).start().waitFor();
    return "exit " + status + ": " + new String(Files.readAllBytes(output), UTF_8);
  }

  static final class Child {
    public static void main(String[] args) {
      try {
        Shim shim = Shim.load(Paths.get(args[0]));
        Workload.addStuckExitHandler();
        shim.exitAfter(1, 20);
      } catch (IOException e) {
        System.out.print(e.getMessage());
      }
    }
  }

  @Test
  void readsClockReasonsUnderTheirOlderName(@TempDir Path directory) throws Exception {
    String script =
        "cc -Isrc/main/c -shared -fPIC -o \"$0/libnvidia-ml.so.1\" src/test/c/simulated_nvml.c"
            + " -DnvmlDeviceGetCurrentClocksEventReasons=nvmlDeviceGetCurrentClocksThrottleReasons"
            + " && jdk=${JAVA_HOME:-$(dirname \"$(readlink -f \"$(command -v javac)\")\")/..}"
            + " && cc -Isrc/main/c -I\"$jdk/include\" -I\"$jdk/include/linux\" -o \"$0/run\""
            + " src/test/c/runtime/older_nvml.c -ldl"
            + " && SIMULATED_NVML_DIR=$0 LD_LIBRARY_PATH=$0 \"$0/run\"";
    assertThat(new ProcessBuilder("sh", "-c", script, directory.toString()).start().waitFor())
        .isZero();
  }
}
