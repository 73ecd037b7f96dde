package io.gpuguard.it.harness;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** A standalone master and two one-core workers, each a process, on two loopback addresses. */
public final class Standalone implements AutoCloseable {
  public final String url;
  private final String home;
  private final Path directory;
  private final List<Process> daemons = new ArrayList<>();

  public Standalone(String home, Path directory) throws IOException {
    this.home = home;
    this.directory = directory;
    int port = freePort();
    url = "spark://127.0.0.1:" + port;
    start("master.Master", "127.0.0.1", "--port", "" + port);
    Cluster.await().ignoreExceptions().untilAsserted(() -> new Socket("127.0.0.1", port).close());
    for (String host : Arrays.asList("127.0.0.1", "127.0.0.2")) {
      start("worker.Worker", host, "--cores", "1", "--memory", "1g", url);
    }
  }

  public static int freePort() throws IOException {
    try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      return free.getLocalPort();
    }
  }

  private void start(String daemon, String host, String... arguments) throws IOException {
    ProcessBuilder command =
        Processes.sparkClass(
            home, "org.apache.spark.deploy." + daemon, "--host", host, "--webui-port", "0");
    command.command().add(1, "-Dspark.master.rest.enabled=false");
    command.command().addAll(Arrays.asList(arguments));
    command.environment().put("SPARK_LOCAL_IP", host);
    daemons.add(command.redirectOutput(directory.resolve(daemon + host + ".log").toFile()).start());
  }

  @Override
  public void close() throws InterruptedException {
    daemons.forEach(Process::destroy);
    for (Process daemon : daemons) {
      daemon.waitFor();
    }
  }
}
