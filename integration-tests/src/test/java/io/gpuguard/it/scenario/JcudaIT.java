package io.gpuguard.it.scenario;

import static java.util.stream.Collectors.toList;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.harness.SocketSink;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedCuda.Control;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.stream.LongStream;
import jcuda.Pointer;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdevice;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUfunction;
import jcuda.driver.CUmodule;
import jcuda.driver.JCudaDriver;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The real JCuda over the simulated driver, in a context that each row pushes and pops. */
@EnabledIfSystemProperty(named = "os.arch", matches = "amd64")
class JcudaIT extends SharedCluster {
  private static final List<Long> ROWS = LongStream.range(0, 12).boxed().collect(toList());
  private static CUcontext context;

  enum Mode {
    HEALTHY,
    RAISING,
    SWALLOWING
  }

  @BeforeAll
  static void start() throws IOException {
    String[] jars =
        Arrays.stream(System.getProperty("java.class.path").split(":"))
            .filter(jar -> jar.contains("/org/jcuda/"))
            .toArray(String[]::new);
    cluster = new Cluster(1, 1).classPath(jars).start();
  }

  /** Copies the value to the device and back, with a kernel that does nothing between. */
  private static long throughTheGpu(long value, boolean faults) {
    if (context == null) {
      JCudaDriver.cuInit(0);
      CUdevice device = new CUdevice();
      JCudaDriver.cuDeviceGet(device, 0);
      context = new CUcontext();
      JCudaDriver.cuCtxCreate(context, 0, device);
      JCudaDriver.cuCtxPopCurrent(new CUcontext());
    }
    JCudaDriver.cuCtxPushCurrent(context);
    try {
      CUdeviceptr there = new CUdeviceptr();
      JCudaDriver.cuMemAlloc(there, Long.BYTES);
      JCudaDriver.cuMemcpyHtoD(there, Pointer.to(new long[] {value}), Long.BYTES);
      CUmodule module = new CUmodule();
      JCudaDriver.cuModuleLoadData(module, "simulated");
      CUfunction kernel = new CUfunction();
      JCudaDriver.cuModuleGetFunction(kernel, module, "nothing");
      Control.FAIL_NEXT_KERNEL.apply(faults ? 700 : 0);
      JCudaDriver.cuLaunchKernel(
          kernel, 1, 1, 1, 1, 1, 1, 0, null, Pointer.to(Pointer.to(there)), null);
      long[] back = {Faults.GARBAGE};
      JCudaDriver.cuMemcpyDtoH(Pointer.to(back), there, Long.BYTES);
      return back[0];
    } finally {
      JCudaDriver.cuCtxPopCurrent(new CUcontext());
    }
  }

  @ParameterizedTest
  @EnumSource
  void noGarbageReachesASocket(Mode mode) throws Exception {
    Marks marks = cluster.marks();
    try (SocketSink sink = new SocketSink()) {
      int port = sink.port;
      cluster
          .spark
          .parallelize(ROWS, 2)
          .foreach(
              value -> {
                SimulatedCuda.load();
                JCudaDriver.setExceptionsEnabled(mode != Mode.SWALLOWING);
                long row =
                    throughTheGpu(value, mode != Mode.HEALTHY && value == 3 && marks.set("fault"));
                try (SocketSink.Sender sender = new SocketSink.Sender(port)) {
                  sender.send(row);
                }
              });
      assertThat(sink.received()).hasSameElementsAs(ROWS);
    }
    if (mode == Mode.HEALTHY) {
      cluster.settle();
      assertThat(cluster.seen.incidents).isEmpty();
    } else {
      JsonNode incident = cluster.assertOneCleanHalt();
      assertThat(incident.get("cudaFunction").asText()).startsWith("cuMemcpyDtoH");
      assertThat(incident.at("/exception/stack").asText())
          .containsSubsequence("JCudaDriver.cuMemcpyDtoH", "throughTheGpu");
    }
  }
}
