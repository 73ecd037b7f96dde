package io.gpuguard.it.deployment;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.ClassArchive;
import io.gpuguard.it.harness.Operator;
import io.gpuguard.it.harness.Processes;
import io.gpuguard.record.Incident;
import io.gpuguard.record.RecordFiles;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.api.io.TempDir;

/** The gpu-guard script, and the jar with no --class. */
class CommandIT {
  private static final String SCRIPT = Artifacts.repository() + "/bin/gpu-guard";

  @TempDir Path temp;

  private Processes.Result run(String... command) throws Exception {
    ProcessBuilder process = new ProcessBuilder(command);
    process.environment().remove("SPARK_HOME");
    process.environment().put("SPARK_CONF_DIR", temp.toString());
    return Processes.run(process, temp);
  }

  @Test
  void theScriptPrintsOnlyItsAnswerWhateverTheDefaultsSay() throws Exception {
    Files.write(
        temp.resolve("spark-defaults.conf"),
        Arrays.asList("spark.master yarn", "spark.submit.deployMode cluster"));
    String directory = Files.createDirectory(temp.resolve("my incidents")).toString();

    assertThat(run(SCRIPT, "quarantine", directory, "list").output)
        .isEqualTo("No GPU is quarantined.\n");
    assertThat(run(SCRIPT, "quarantine", directory, "add", "node-7").output)
        .contains("until an operator releases it");
    assertThat(run(SCRIPT, "quarantine", directory, "check", "node-7").status).isOne();
    assertThat(run(SCRIPT, "report", directory).output)
        .startsWith("No GPU incidents, and 1 quarantine.");
    assertThat(run(SCRIPT, "reprot").status).isEqualTo(2);
  }

  @Test
  void theJarListsBothCommands() throws Exception {
    assertThat(
            run(Artifacts.repository() + "/bin/spark-submit", Artifacts.plugin(), "--help").output)
        .contains("  report ", "  quarantine ");
  }

  /** Runs as a job's driver: writes one incident to the directory. */
  public static final class Tenant {
    public static void main(String[] args) throws IOException {
      try (RecordFiles files = new RecordFiles(args[0], new Configuration())) {
        files.write(RecordFiles.Folder.INCIDENTS, "incident", new Incident());
      }
    }
  }

  /** Users and groups that every Debian has stand in: "games" are the operators. */
  @Test
  @EnabledIfSystemProperty(named = "user.name", matches = "root")
  void onALocalDirectoryOperatorsReadAnIncidentAndOtherUsersDoNot() throws Exception {
    Files.setPosixFilePermissions(temp, PosixFilePermissions.fromString("rwxr-xr-x"));
    String directory = temp + "/gpu-guard";
    Operator.run(Paths.get(directory), "init", "games");

    // This checkout may be closed to other users, so the tenant keeps the right to read anything.
    Processes.Result writing =
        run(
            "setpriv",
            "--reuid=nobody",
            "--regid=nogroup",
            "--clear-groups",
            "--inh-caps=+dac_read_search",
            "--ambient-caps=+dac_read_search",
            System.getProperty("java.home") + "/bin/java",
            "-cp",
            String.join(":", ClassArchive.SPARK_JARS, Artifacts.plugin(), Artifacts.tests()),
            Tenant.class.getName(),
            directory);

    assertThat(writing.status).as(writing.output).isZero();
    String incident = directory + "/incident.json";
    assertThat(
            run("setpriv", "--reuid=games", "--regid=games", "--clear-groups", "cat", incident)
                .output)
        .contains("\"incident\"");
    assertThat(
            run("setpriv", "--reuid=daemon", "--regid=nogroup", "--clear-groups", "cat", incident)
                .output)
        .contains("Permission denied");
  }
}
