package io.gpuguard.executor;

import io.gpuguard.config.Redactor;
import io.gpuguard.task.Stacks;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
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

  /** An exception that was logged as an error. */
  public static final class LoggedError {
    public final String logger;
    public final Throwable thrown;

    LoggedError(LogEvent event) {
      logger = event.getLoggerName();
      thrown = event.getThrown();
    }
  }

  private final long starter = Thread.currentThread().getId();
  private volatile @Nullable LoggedError lastErrorOfStarter;
  private final Deque<String> lines = new ArrayDeque<>();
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
      lastErrorOfStarter = new LoggedError(event);
    }
    String text = event.getMessage().getFormattedMessage();
    String thrown = event.getThrown() == null ? "" : ": " + Stacks.message(event.getThrown());
    String line = StringUtils.left(event.getLevel() + " " + text + thrown, Redactor.MAX_INPUT);
    synchronized (lines) {
      if (lines.size() == KEPT) {
        lines.remove();
      }
      lines.add(line);
    }
  }

  /** The starter is the thread that attached this, which goes on to start the later plugins. */
  public @Nullable LoggedError lastErrorOfStarter() {
    return lastErrorOfStarter;
  }

  /** Oldest first, and not yet redacted. */
  public List<String> lines() {
    synchronized (lines) {
      return new ArrayList<>(lines);
    }
  }
}
