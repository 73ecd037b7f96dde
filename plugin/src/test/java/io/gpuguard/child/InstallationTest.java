package io.gpuguard.child;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import org.apache.commons.io.FileUtils;
import org.apache.commons.io.FilenameUtils;
import org.apache.commons.lang3.StringUtils;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class InstallationTest {
  @ParameterizedTest
  @CsvSource({"executor," + Installation.EXECUTORS_PYTHON, "gpu_guard," + Installation.PACKAGE})
  void everyPythonFileIsInstalled(String folder, String installed) {
    assertThat(FileUtils.listFiles(new File("../python", folder), new String[] {"py"}, false))
        .extracting(file -> FilenameUtils.getBaseName(file.getName()))
        .containsExactlyInAnyOrder(StringUtils.split(installed));
  }
}
