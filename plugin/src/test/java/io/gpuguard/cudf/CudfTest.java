package io.gpuguard.cudf;

import static org.assertj.core.api.Assertions.assertThat;

import ai.rapids.cudf.Exceptions;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmCudaMemoryResource;
import ai.rapids.cudf.RmmTrackingResourceAdaptor;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.junit.jupiter.api.Test;

class CudfTest {
  @Test
  void readsTheCodeWhereCudfKnowsIt() {
    assertThat(Cudf.code(Exceptions.fatalSubclass())).isEqualTo(700);
    assertThat(Cudf.codeName(Exceptions.nonFatal(9))).isEqualTo("cudaErrorInvalidConfiguration");
    assertThat(Cudf.code(Exceptions.fatal(810))).isEqualTo(Cudf.UNKNOWN_CODE);
  }

  @Test
  void readsRmmOnlyOnceTheJobHasLoadedIt() throws Exception {
    Iterable<ClassLoader> loaders =
        Arrays.asList(ClassLoader.getSystemClassLoader().getParent(), getClass().getClassLoader());
    Path maps = Paths.get("/proc/self/maps");
    assertThat(Cudf.rmm(loaders)).isNull();
    assertThat(Files.readAllLines(maps)).noneMatch(line -> line.contains("cudfjni"));

    // RMM's real tracker, over a resource that needs no GPU until it allocates.
    RmmTrackingResourceAdaptor<?> tracker =
        new RmmTrackingResourceAdaptor<>(new RmmCudaMemoryResource(), 256);
    assertThat(Files.readAllLines(maps)).anyMatch(line -> line.contains("cudfjni"));
    assertThat(Cudf.rmm(loaders)).isNull();
    FieldUtils.writeDeclaredStaticField(Rmm.class, "tracker", tracker, true);
    FieldUtils.writeDeclaredStaticField(Rmm.class, "initialized", true, true);
    Cudf.RmmUsage figures = Cudf.rmm(loaders);
    assertThat(figures).extracting("allocatedBytes", "peakBytes").containsExactly(0L, 0L);
    FieldUtils.writeDeclaredStaticField(Rmm.class, "initialized", false, true);
  }
}
