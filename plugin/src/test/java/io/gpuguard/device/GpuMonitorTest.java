package io.gpuguard.device;

import static io.gpuguard.simulated.SimulatedCuda.uuid;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.gpuguard.shim.Shim;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedNvml;
import io.gpuguard.simulated.SimulatedNvml.State;
import io.gpuguard.support.Threads;
import java.io.IOException;
import java.nio.file.Paths;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Through the real shim, on the simulated NVML. */
class GpuMonitorTest {
  private final Map<String, String> environment = new HashMap<>();
  private final AtomicInteger wakes = new AtomicInteger();
  private final AtomicInteger halts = new AtomicInteger();
  private SimulatedNvml gpus;
  private Shim shim;
  private GpuIdentity identity;
  private GpuMonitor monitor;
  private volatile Runnable onXid = wakes::incrementAndGet;

  @BeforeEach
  void load() throws IOException {
    gpus = SimulatedNvml.loadHealthy();
    shim = Shim.load(Paths.get("target"));
  }

  @AfterEach
  void close() {
    gpus.set(0, State.HANG, 0);
    monitor.close();
    await()
        .until(
            () ->
                Thread.getAllStackTraces().keySet().stream()
                    .noneMatch(t -> t.getName().equals("gpu-guard-nvml")));
  }

  private void start(String... addresses) {
    startBy(Threads.now() + 30_000, addresses);
  }

  private void startBy(long deadline, String... addresses) {
    identity = new GpuIdentity(new Assignment(addresses, environment));
    monitor = new GpuMonitor(identity, shim.nvml, () -> onXid.run(), halts::incrementAndGet);
    monitor.start(deadline);
  }

  /** Returns once the monitor has judged everything before this. */
  private void settle(int device) {
    int before = wakes.get();
    gpus.raiseXid(device, 13);
    gpus.raiseXid(device, 13);
    await().until(() -> wakes.get() >= before + 2);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "2||2",
        "|3|3",
        "0|3|3",
        "3|3|3",
        "1|3, 0,2|0",
        "GPU-51000001|0,2|1",
        "|GPU-51000002-0000|2",
        "||",
        "|0,1|",
        "0 1||",
        "2|0,1|",
        "0|''|",
        "|-1|",
        "7||",
        "|GPU-ffff|"
      })
  void findsTheAssignedGpuOrNone(String addresses, String visible, Integer expected) {
    if (visible != null) {
      environment.put("CUDA_VISIBLE_DEVICES", visible);
    }
    start(addresses == null ? new String[0] : addresses.split(" "));
    assertThat(monitor.gpu() == null ? null : monitor.gpu().uuid)
        .isEqualTo(expected == null ? null : uuid(expected));
  }

  @Test
  void trustsAnIndexAmongMixedModelsOnlyInPciOrder() {
    gpus.set(3, State.OTHER_MODEL, 1);
    start("1");
    assertThat(monitor.gpu().uuid).isNull();
    monitor.close();
    environment.put("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    start("1");
    assertThat(monitor.gpu().uuid).isEqualTo(uuid(1));
  }

  @Test
  void takesCudasWordOverTheAddress() {
    start("0");
    SimulatedCuda.open(2);
    shim.cuda.deviceCount();
    identity.contextsOn(shim.cuda, 0b100);
    gpus.set(2, State.ECC, 9);
    assertThat(monitor.health().uncorrectedEcc).isEqualTo(9);
    await().until(() -> monitor.nvmlState().contains(uuid(2)));
    assertThat(monitor.gpu().uuid).isEqualTo(uuid(2));
    identity.contextsOn(shim.cuda, 0b111);
    await().until(() -> monitor.nvmlState().contains(uuid(0)));
  }

  @Test
  void keepsAMigNameAndDoesNotTakeAnInstanceForALostGpu() {
    String mig = uuid(2).replace("GPU", "MIG");
    environment.put("CUDA_VISIBLE_DEVICES", mig);
    gpus.set(2, State.LOST, 1);
    start();
    SimulatedCuda.open(2);
    shim.cuda.deviceCount();
    identity.contextsOn(shim.cuda, 0b100);
    assertThat(monitor.gpu().uuid).isEqualTo(mig);
    assertThat(monitor.health()).isNull();
  }

  @Test
  void aContainedEccErrorBecomesAnOldCount() {
    start("1");
    NvmlDevice device = new NvmlDevice(shim.nvml, shim.nvml.deviceAt(1), null);
    device.sawXid(94, 0);
    gpus.set(1, State.ECC, 1);
    assertThat(device.health(1).uncorrectedEccSinceStart).isOne();
    assertThat(device.health(60_000).uncorrectedEccSinceStart).isZero();
    gpus.set(1, State.ECC, 3);
    assertThat(device.health(70_000).uncorrectedEccSinceStart).isEqualTo(2);
  }

  @Test
  void aMigInstanceIsNotJudgedByItsSiblings() {
    gpus.set(0, State.REMAP_FAILED, 1);
    environment.put("CUDA_VISIBLE_DEVICES", SimulatedNvml.MIG_UUID);
    start();
    assertThat(monitor.gpu().name).isEqualTo("simulated GPU");
    assertThat(monitor.gpu().uuid).isEqualTo(SimulatedNvml.MIG_UUID);
    assertThat(monitor.deviceEvidence()).isNull();
  }

  @Test
  void oldCountsApplicationXidsAndOtherGpusConvictNobody() {
    gpus.set(1, State.ECC, 40);
    gpus.set(1, State.REMAP_PENDING, 1);
    gpus.set(1, State.RECOVERY_ACTION, 5);
    gpus.raiseXid(1, 79);
    start("1");
    gpus.raiseXid(0, 79);
    gpus.set(0, State.LOST, 1);
    gpus.raiseXid(1, 31);
    await().until(() -> wakes.get() == 1);
    settle(1);
    assertThat(monitor.deviceEvidence()).isNull();
    assertThat(halts).hasValue(0);
    assertThat(monitor.health())
        .extracting(
            "uncorrectedEcc", "uncorrectedEccSinceStart", "rowRemapPending", "driverVersion")
        .containsExactly(40L, 0L, true, "simulated");
    assertThat(monitor.health().xids).containsExactly(13, 31);
  }

  @Test
  void anEccErrorContainedInAnotherProcessConvictsNobody() {
    start("1");
    gpus.raiseXid(1, 94);
    await().until(() -> wakes.get() == 1);
    gpus.set(1, State.ECC, 1);
    settle(1);
    assertThat(monitor.deviceEvidence()).isNull();
  }

  @ParameterizedTest
  @CsvSource({
    "LOST, 1, 1, fallen off",
    "RECOVERY_ACTION, 1, 1, GPU reset",
    "RECOVERY_ACTION, 2, 0, host to be rebooted",
    "RECOVERY_ACTION, 6, 1, GPU reset",
    "RECOVERY_ACTION, 7, 0, host to be rebooted",
    "RECOVERY_ACTION, 9, 0, action_9",
    "RECOVERY_ACTION, 4, 0, drained",
    "ECC, 2, 0, rose by 2",
    "REMAP_FAILED, 1, 0, remapping"
  })
  void onlyAGpuThatIsGoneOrNeedsAResetHalts(
      State state, int value, int expectedHalts, String evidence) {
    start("1");
    gpus.set(1, state, value);
    gpus.raiseXid(1, 45);
    await().until(() -> monitor.deviceEvidence() != null);
    settle(1);
    assertThat(monitor.deviceEvidence().evidence).contains(evidence);
    assertThat(monitor.deviceEvidence().ofHost).isEqualTo(evidence.contains("host"));
    assertThat(halts).hasValue(expectedHalts);
  }

  @ParameterizedTest
  @CsvSource({"LOST, 1", "LOST, GPU-51000001", "RECOVERY_ACTION, 1"})
  void aGpuThatIsSickFromTheStartIsReportedAndHaltsNothing(State state, String address) {
    gpus.set(1, state, 1);
    start(address);
    assertThat(monitor.deviceEvidence()).isNotNull();
    assertThat(halts).hasValue(0);
  }

  @Test
  void aHostsOnlyGpuIsNeitherJudgedNorHeldOpenUntilTheJobUsesIt() {
    gpus.set(0, State.ABSENT, 3);
    start();
    await().until(() -> gpus.reset(0));
    gpus.set(0, State.RECOVERY_ACTION, 1);
    assertThat(monitor.gpu().uuid).isEqualTo(uuid(0));
    assertThat(monitor.deviceEvidence()).isNull();
    SimulatedCuda.open(0);
    shim.cuda.deviceCount();
    identity.contextsOn(shim.cuda, 1);
    await().until(() -> monitor.deviceEvidence() != null);
  }

  @Test
  void aHungNvmlHoldsNobodyAndIsUsedOnceItAnswers() {
    gpus.set(0, State.HANG, 1);
    startBy(Threads.now(), "1");
    assertThat(monitor.health()).isNull();
    gpus.set(0, State.HANG, 0);
    await().until(() -> uuid(1).equals(monitor.gpu().uuid));
  }

  @ParameterizedTest
  @CsvSource({"'', 2", "0, 2"})
  void honoursAUuidInNvidiaVisibleDevices(String address, int expected) {
    environment.put("NVIDIA_VISIBLE_DEVICES", uuid(2));
    start(address.isEmpty() ? new String[0] : new String[] {address});
    assertThat(monitor.gpu().uuid).isEqualTo(uuid(expected));
    assertThat(identity.usesGpu()).isTrue();
  }

  @Test
  void watchesEachOfSeveralGpus() {
    start("1", "3");
    assertThat(identity.several()).extracting(gpu -> gpu.uuid).containsExactly(uuid(1), uuid(3));
    gpus.raiseXid(3, 167);
    await().until(() -> monitor.deviceEvidence() != null);
    assertThat(monitor.deviceEvidence().gpu.uuid).isEqualTo(uuid(3));
  }

  @Test
  void aGspTimeOutHaltsThoughNvmlAnswersNoMore() {
    start("1");
    gpus.set(0, State.HANG, 1);
    gpus.raise(1, 0x4000, 0, SimulatedNvml.NO_INSTANCE);
    await().until(() -> halts.get() == 1);
    assertThat(monitor.deviceEvidence().evidence).contains("Xid 119");
  }

  @Test
  void aChangeOfRecoveryActionIsReadAtOnceAndAnOldDriverStillGivesXids() {
    start("1");
    gpus.raise(1, 0x8000, 0, SimulatedNvml.NO_INSTANCE);
    await().until(() -> wakes.get() == 1);
    monitor.close();
    gpus.set(0, State.OLD_DRIVER, 1);
    start("2");
    gpus.raiseXid(2, 48);
    await().until(() -> monitor.deviceEvidence() != null);
  }

  @Test
  void aMigInstanceIsKnownByItsOwnNameAndHearsItsParentButNotItsSiblings() {
    gpus.set(0, State.MIG_INSTANCES, 1);
    start("0");
    assertThat(monitor.gpu().uuid).isEqualTo(SimulatedNvml.MIG_UUID);
    gpus.raise(0, SimulatedNvml.XID_EVENT, 48, SimulatedNvml.MIG_INSTANCE + 1);
    gpus.raise(0, SimulatedNvml.XID_EVENT, 31, SimulatedNvml.MIG_INSTANCE);
    gpus.raiseXid(0, 79);
    await().until(() -> halts.get() == 1);
    assertThat(monitor.health().xids).containsExactly(31, 79);
  }

  @Test
  void aFullHeapErasesNoEvidence() {
    start("1");
    onXid =
        () -> {
          onXid = wakes::incrementAndGet;
          throw new OutOfMemoryError();
        };
    gpus.raiseXid(1, 48);
    settle(1);
    assertThat(monitor.deviceEvidence().evidence).contains("Xid 48");
  }

  @Test
  void aGpuThatHasBeenSlowedForAMinuteIsNamedAndStaysInUse() {
    gpus.set(0, State.CLOCK_EVENTS, 0x48);
    start("0");
    assertThat(monitor.slowedBy()).isNull();
    // The slowdown ends, and another is dated a minute back.
    Slowdown slowdown = monitor.currentDevice().slowdown;
    synchronized (slowdown) {
      slowdown.note(0, 0);
      slowdown.note(0x48, Threads.now() - 60_000);
    }
    assertThat(monitor.health().slowedBy).containsExactly("heat");
    assertThat(monitor.deviceEvidence()).isNull();
    assertThat(monitor.slowedBy()).containsExactly("heat");
  }
}
