package io.gpuguard.executor;

import io.gpuguard.config.Redactor;
import io.gpuguard.task.Stacks;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import org.apache.commons.collections4.queue.CircularFifoQueue;
import org.apache.commons.lang3.StringUtils;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.core.LogEvent;
import org.apache.logging.log4j.core.Logger;
import org.apache.logging.log4j.core.appender.AbstractAppender;
import org.apache.logging.log4j.core.config.Property;
import org.jspecify.annotations.Nullable;

/** Remembers the executor's last warnings and errors, from Log4j 2, which Spark ships. */
public final class RecentLogs extends AbstractAppender {
  private static final int KEPT = 5;

  /** The thread that attached this, which goes on to start the later plugins. */
  private final long starter = Thread.currentThread().getId();

  /** The last exception that the starter has logged as an error, and the logger that it used. */
  volatile @Nullable Throwable startersError;

  volatile String startersLogger = "";
  private final Queue<String> lines = new CircularFifoQueue<>(KEPT);
  private final Logger root = (Logger) LogManager.getRootLogger();

  private RecentLogs() {
    super("spark-gpu-guard", null, null, true, Property.EMPTY_ARRAY);
  }

  public static RecentLogs attached() {
    RecentLogs logs = new RecentLogs();
    logs.start();
    logs.root.get().addAppender(logs, Level.WARN, null);
    return logs;
  }

  public void detach() {
    root.get().removeAppender(getName());
  }

  @Override
  public void append(LogEvent event) {
    if (event.getThreadId() == starter
        && event.getThrown() != null
        && event.getLevel().isMoreSpecificThan(Level.ERROR)) {
      startersLogger = event.getLoggerName();
      startersError = event.getThrown();
    }
    String text = event.getMessage().getFormattedMessage();
    String thrown = event.getThrown() == null ? "" : ": " + Stacks.message(event.getThrown());
    String line = StringUtils.left(event.getLevel() + " " + text + thrown, Redactor.MAX_INPUT);
    synchronized (lines) {
      lines.add(line);
    }
  }

  /** Oldest first, and not yet redacted. */
  public List<String> lines() {
    synchronized (lines) {
      return new ArrayList<>(lines);
    }
  }
}
