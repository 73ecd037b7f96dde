package io.gpuguard.it.remote;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.gpuguard.it.harness.Artifacts;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.Serializable;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;

/**
 * Has echo_program.c compute for a task. Each call gives null if the program says ERROR or nothing.
 */
public final class Programs implements Serializable {
  private static final long serialVersionUID = 1;
  private static final Map<TaskContext, Process> CHILDREN = new ConcurrentHashMap<>();

  private final String program = Artifacts.echoProgram();
  private final Marks marks;
  private final int stickyLines;

  /** Servers exit when the mark "done" is set. */
  public Programs(Marks marks, int stickyLines) {
    this.marks = marks;
    this.stickyLines = stickyLines;
  }

  /** One child serves the whole task. */
  public Callable<Long> askingAChild(int gpu, long value, boolean faults) throws IOException {
    TaskContext task = TaskContext.get();
    if (!CHILDREN.containsKey(task)) {
      CHILDREN.put(task, builder(program, "" + gpu).start());
      task.addTaskCompletionListener((TaskCompletionListener) done -> end(CHILDREN.remove(task)));
    }
    Process child = CHILDREN.get(task);
    return () -> ask(child.getOutputStream(), child.getInputStream(), value, faults);
  }

  /**
   * One server serves the whole executor. It runs under a restart loop, which is nobody's child.
   */
  public Callable<Long> askingTheServer(int gpu, long value, boolean faults) throws Exception {
    String name = "port on " + SparkEnv.get().executorId();
    File port = marks.file(name);
    if (marks.set(name)) {
      String loop = "while [ -e \"$2\" ] && [ ! -e \"$3\" ]; do \"$0\" \"$@\"; done";
      builder(
              "setsid",
              "-f",
              "sh",
              "-c",
              loop,
              program,
              "" + gpu,
              port.getPath(),
              marks.file("done").getPath())
          .start()
          .waitFor();
    }
    Marks.until(() -> port.length() > 0);
    int number = Integer.parseInt(Files.readAllLines(port.toPath()).get(0));
    return () -> {
      try (Socket server = new Socket(InetAddress.getLoopbackAddress(), number)) {
        return ask(server.getOutputStream(), server.getInputStream(), value, faults);
      } catch (IOException gone) {
        return null;
      }
    };
  }

  private static void end(Process child) {
    try {
      child.getOutputStream().close();
      child.waitFor();
    } catch (IOException | InterruptedException killed) {
      child.destroy();
    }
  }

  private ProcessBuilder builder(String... command) {
    ProcessBuilder builder = new ProcessBuilder(command);
    builder.environment().put("STICKY_LINES", "" + stickyLines);
    return builder;
  }

  private static Long ask(OutputStream to, InputStream from, long value, boolean faults) {
    try {
      to.write((value + " " + (faults ? 700 : 0) + "\n").getBytes(UTF_8));
      to.flush();
      String answer = new BufferedReader(new InputStreamReader(from, UTF_8)).readLine();
      return StringUtils.isNumeric(answer) ? Long.valueOf(answer) : null;
    } catch (IOException gone) {
      return null;
    }
  }
}
