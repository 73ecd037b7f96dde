package io.gpuguard.executor;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.gpuguard.record.Detection;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.HashMap;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CoreDumpTest {
  private final Verdict verdict = new Verdict();
  @TempDir Path directory;

  @AfterEach
  void stopLooking() {
    verdict.retire();
  }

  private static CoreDump dumpingTo(String file) {
    Map<String, String> environment = new HashMap<>();
    environment.put("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1");
    environment.put("CUDA_COREDUMP_FILE", file);
    return new CoreDump(environment, 0, null);
  }

  @ParameterizedTest
  @ValueSource(strings = {"/dev/null", "/dev/zero"})
  void anOpenDeviceIsNoDump(String device) throws IOException {
    try (OutputStream open = new FileOutputStream(device)) {
      open.write(0);
      assertThat(dumpingTo(device).location()).isNull();
    }
  }

  @Test
  void aDumpThatThisProcessIsWritingIsAFaultWhateverTheContextAnswers() throws IOException {
    String file = directory.resolve("core").toString();
    try (OutputStream open = new FileOutputStream(file)) {
      open.write(0);
      dumpingTo(file).watch(verdict);
      await().until(verdict::isReached);
    }
    assertThat(verdict.detection).isEqualTo(Detection.CORE_DUMP);
  }

  @Test
  void aFinishedDumpIsAFaultOnlyWhereNoOtherProcessCanHaveWrittenIt() throws IOException {
    String name = "core-test." + new File("/proc/self").getCanonicalFile().getName();
    Files.createFile(directory.resolve(name));
    dumpingTo(directory + "/core-test.%p").look(verdict);
    assertThat(verdict.isReached()).isFalse();

    Path own = Files.createFile(Paths.get(name));
    try {
      dumpingTo("core-test.%p").look(verdict);
    } finally {
      Files.delete(own);
    }
    assertThat(verdict.isReached()).isTrue();
  }
}
