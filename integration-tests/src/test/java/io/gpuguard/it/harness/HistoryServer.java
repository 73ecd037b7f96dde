package io.gpuguard.it.harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.URL;
import java.nio.file.Path;
import org.apache.commons.io.IOUtils;

/** Spark's own, without the plugin's jar. It is ready once it lists the application. */
public final class HistoryServer implements AutoCloseable {
  private final Process server;
  private final String application;

  public HistoryServer(Path events, String applicationId) throws IOException {
    int port = Standalone.freePort();
    application = "http://127.0.0.1:" + port + "/api/v1/applications/" + applicationId;
    server =
        Processes.sparkClass(
                System.getenv("SPARK_HOME"),
                "-Dspark.history.fs.logDirectory=" + events,
                "-Dspark.history.ui.port=" + port,
                "org.apache.spark.deploy.history.HistoryServer")
            .redirectOutput(events.resolveSibling("history.log").toFile())
            .start();
    try {
      Cluster.await().ignoreExceptions().until(() -> text("").contains("\"completed\" : true"));
    } catch (RuntimeException e) {
      server.destroyForcibly();
      throw e;
    }
  }

  public byte[] bytes(String path) throws IOException {
    return IOUtils.toByteArray(new URL(application + path));
  }

  public String text(String path) throws IOException {
    return new String(bytes(path), UTF_8);
  }

  @Override
  public void close() throws InterruptedException {
    server.destroyForcibly().waitFor();
  }
}
