package io.gpuguard.it.harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.gpuguard.it.remote.Act;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.spark.api.java.JavaRDD;

/** A server on loopback that keeps every number that it is sent, as an outside system would. */
public final class SocketSink implements AutoCloseable {
  private final ServerSocket server = new ServerSocket(0, 100, InetAddress.getLoopbackAddress());
  private final List<Long> rows = Collections.synchronizedList(new ArrayList<>());
  public final int port = server.getLocalPort();

  /** A task's connection. Each row has arrived when its send returns. */
  public static final class Sender implements AutoCloseable {
    private final Socket socket;
    private final PrintWriter out;

    public Sender(int port) throws IOException {
      socket = new Socket(InetAddress.getLoopbackAddress(), port);
      out = new PrintWriter(socket.getOutputStream(), true);
    }

    public void send(long row) throws IOException {
      out.println(row);
      if (socket.getInputStream().read() < 0) {
        throw new IOException("the sink has closed");
      }
    }

    @Override
    public void close() throws IOException {
      socket.close();
    }
  }

  public SocketSink() throws IOException {
    inBackground(this::accept);
  }

  private void accept() throws IOException {
    while (true) {
      Socket client = server.accept();
      inBackground(() -> serve(client));
    }
  }

  private void serve(Socket client) throws IOException {
    try (BufferedReader in =
        new BufferedReader(new InputStreamReader(client.getInputStream(), UTF_8))) {
      for (String line = in.readLine(); line != null; line = in.readLine()) {
        rows.add(Long.valueOf(line));
        client.getOutputStream().write(0);
      }
    }
  }

  private static void inBackground(Act work) {
    Thread thread =
        new Thread(
            () -> {
              try {
                work.run();
              } catch (Exception closed) {
                // The test is over, or the sender's process has ended.
              }
            });
    thread.setDaemon(true);
    thread.start();
  }

  /** Runs a job whose tasks send their rows here one by one. */
  public void sendAll(JavaRDD<Long> numbers) {
    int to = port;
    numbers.foreachPartition(
        all -> {
          try (Sender sender = new Sender(to)) {
            while (all.hasNext()) {
              sender.send(all.next());
            }
          }
        });
  }

  public List<Long> received() {
    return new ArrayList<>(rows);
  }

  @Override
  public void close() throws IOException {
    server.close();
  }
}
