package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.DriverLog;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.spark.Feature;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.commons.io.IOUtils;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.util.Utils;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * A vendor's fork of Spark may lack any private class. Here only the plugin is kept from seeing
 * one.
 */
class ForkedSparkIT {
  /** Leaves out type arguments, which the JVM never loads. */
  private static final Pattern SPARK_CLASS = Pattern.compile("org/apache/spark/[\\w/$]++(?!;>)");

  /** Loads the plugin's own copy of each class that may touch Spark. */
  private static final class Without extends URLClassLoader {
    private final List<String> hidden;

    Without(String... hidden) throws IOException {
      super(
          new URL[] {new File(Artifacts.plugin()).toURI().toURL()},
          ForkedSparkIT.class.getClassLoader());
      this.hidden = Arrays.asList(hidden);
    }

    @Override
    protected synchronized Class<?> loadClass(String name, boolean resolve)
        throws ClassNotFoundException {
      if (hidden.contains(name)) {
        throw new ClassNotFoundException(name);
      } else if (!name.matches(
          "io\\.gpuguard\\.(GpuGuardPlugin|(child|driver|drain|executor|spark|stall|task)\\..*)")) {
        return super.loadClass(name, resolve);
      }
      Class<?> loaded = findLoadedClass(name);
      return loaded != null ? loaded : findClass(name);
    }
  }

  /** Local mode names the host for the whole JVM. */
  @AfterAll
  static void restoreTheHostName() {
    Utils.setCustomHostname("127.0.0.1");
  }

  /** Spark finds the plugin here, and its own classes as ever. */
  private static SparkContext startWithout(SparkConf conf, String... hidden) {
    ClassLoader usual = Thread.currentThread().getContextClassLoader();
    Thread.currentThread()
        .setContextClassLoader(
            new ClassLoader(usual) {
              @Override
              protected Class<?> loadClass(String name, boolean resolve)
                  throws ClassNotFoundException {
                try {
                  return name.equals(Cluster.PLUGIN)
                      ? new Without(hidden).loadClass(name)
                      : usual.loadClass(name);
                } catch (IOException e) {
                  throw new UncheckedIOException(e);
                }
              }
            });
    try {
      return new SparkContext(conf);
    } finally {
      Thread.currentThread().setContextClassLoader(usual);
    }
  }

  /** Spark's classes that the jar's classes of this name mention. */
  private static Set<String> mentionedBy(String names) throws IOException {
    Set<String> found = new TreeSet<>();
    try (JarFile jar = new JarFile(Artifacts.plugin())) {
      for (JarEntry entry : Collections.list(jar.entries())) {
        if (entry.getName().matches("io/gpuguard/" + names + "\\.class")) {
          Matcher name =
              SPARK_CLASS.matcher(
                  IOUtils.toString(jar.getInputStream(entry), StandardCharsets.ISO_8859_1));
          while (name.find()) {
            found.add(name.group().replace('/', '.'));
          }
        }
      }
    }
    found.removeIf(
        name -> ForkedSparkIT.class.getResource("/" + name.replace('.', '/') + ".class") == null);
    return found;
  }

  static Set<String> privateClasses() throws IOException {
    Set<String> all = mentionedBy("spark/.*");
    // The linter allows only public API in the other packages.
    all.removeAll(mentionedBy("(?!spark/).*"));
    // These are public too.
    all.removeAll(
        Arrays.asList(
            "org.apache.spark.SparkException",
            "org.apache.spark.package$",
            "org.apache.spark.scheduler.SparkListenerInterface"));
    return all;
  }

  @ParameterizedTest
  @MethodSource("privateClasses")
  void onlyTheFeaturesThatNeedAMissingClassAreOff(String hidden) throws Exception {
    SparkConf conf =
        new SparkConf(false)
            .setMaster("local[1]")
            .setAppName("test")
            .set("spark.ui.enabled", "false")
            .set("spark.plugins", Cluster.PLUGIN);
    DriverLog log = new DriverLog();
    try (JavaSparkContext spark = new JavaSparkContext(startWithout(conf, hidden))) {
      assertThat(spark.parallelize(Arrays.asList(1, 2)).cache().count()).isEqualTo(2);
      assertThatThrownBy(
              () ->
                  spark
                      .parallelize(Arrays.asList(1))
                      .foreach(
                          i -> {
                            throw Faults.fatal();
                          }))
          .hasMessageContaining("CudaFatalException");
      Cluster.await()
          .untilAsserted(() -> assertThat(log.text()).contains("would have halted", " Off: "));
      assertThat(log.text()).doesNotContain("could not start", "met an error");
      String off = StringUtils.substringBetween(log.text(), " Off: ", "\n");
      for (Feature feature : Feature.values()) {
        String adapters =
            FieldUtils.readField(feature, "adapters", true)
                .toString()
                .replace(' ', '|')
                .replace("$", "\\$");
        // Only Kubernetes has a use for node names.
        boolean needsIt =
            feature != Feature.NODE_NAMES
                && mentionedBy("spark/(" + adapters + ")(\\$.*)?").contains(hidden);
        assertThat(off.contains(", " + feature.phrase + " (this Spark differs"))
            .as("%s is off without %s", feature, hidden)
            .isEqualTo(needsIt);
      }
      // A feature that was listed as on has not failed in use.
      assertThat(log.text()).doesNotContain("failed at");
    } finally {
      log.detach();
    }
  }

  @Test
  void aHaltStillSavesTheJobAndTheDriverSaysWhatIsOff() throws Exception {
    try (Cluster cluster =
        new Cluster(1, 1)
            .set("stall.timeout", 0)
            .start(
                conf ->
                    startWithout(
                        conf,
                        "org.apache.spark.scheduler.ExecutorExited",
                        "org.apache.spark.scheduler.Schedulable"))) {
      cluster.runOnce(Faults::killAndFail);
      cluster.awaitExit("0", 20);
      assertThat(cluster.seen.incidents).hasSize(1);
      assertThat(cluster.log.text())
          .containsSubsequence(
              "is on, with action=halt",
              "Off: ",
              "spark.gpuGuard.stall.timeout=0",
              "sparing a halted executor's tasks (this Spark differs",
              "ExecutorExited");
      assertThat(cluster.metric("protectionOff")).isGreaterThan(2);
    }
  }
}
