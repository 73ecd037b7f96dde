package io.gpuguard.it.harness;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Properties;
import java.util.UUID;
import org.apache.commons.io.FileUtils;
import org.apache.spark.sql.Dataset;

/** A real PostgreSQL server on loopback. */
public final class Postgres implements AutoCloseable {
  public final String url;
  private final Path directory = Files.createTempDirectory("postgres");
  private final String binaries;

  public Postgres() throws Exception {
    binaries = Artifacts.tool("postgresql") + "/bin/";
    directory.toFile().setWritable(true, false);
    directory.toFile().setExecutable(true, false);
    int port;
    try (ServerSocket unused = new ServerSocket(0, 0, InetAddress.getLoopbackAddress())) {
      port = unused.getLocalPort();
    }
    run("initdb", "--auth=trust", "--username=spark", "--no-sync");
    run(
        "pg_ctl",
        "start",
        "--wait",
        "--log",
        directory + "/log",
        "-o",
        "-h 127.0.0.1 -k '' -p " + port);
    url = "jdbc:postgresql://127.0.0.1:" + port + "/postgres?user=spark";
  }

  private void run(String program, String... arguments) throws IOException, InterruptedException {
    List<String> command = new ArrayList<>();
    if (System.getProperty("user.name").equals("root")) {
      // It refuses to run as root.
      Collections.addAll(command, "setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups");
    }
    Collections.addAll(command, binaries + program, "-D", directory + "/data");
    Collections.addAll(command, arguments);
    Processes.Result result =
        Processes.run(new ProcessBuilder(command).directory(directory.toFile()), directory);
    assertThat(result.status).as(result.output).isZero();
  }

  /** Appends through Spark's JDBC writer to a new table, and reads that back without Spark. */
  public List<Long> writeAndReadBack(Dataset<Long> rows) throws SQLException {
    String table = "t" + UUID.randomUUID().toString().replace("-", "");
    rows.write()
        .mode("append")
        .option("driver", "org.postgresql.Driver")
        .option("batchsize", 20)
        .jdbc(url, table, new Properties());
    List<Long> read = new ArrayList<>();
    try (Connection connection = DriverManager.getConnection(url);
        Statement query = connection.createStatement();
        ResultSet all = query.executeQuery("select * from " + table)) {
      while (all.next()) {
        read.add((Long) all.getObject(1));
      }
    }
    return read;
  }

  @Override
  public void close() throws IOException, InterruptedException {
    run("pg_ctl", "stop", "--mode=immediate");
    FileUtils.deleteQuietly(directory.toFile());
  }

  public void execute(String sql) throws SQLException {
    try (Connection connection = DriverManager.getConnection(url);
        Statement statement = connection.createStatement()) {
      statement.execute(sql);
    }
  }
}
