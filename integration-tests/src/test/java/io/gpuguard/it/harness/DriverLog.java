package io.gpuguard.it.harness;

import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.core.LogEvent;
import org.apache.logging.log4j.core.Logger;
import org.apache.logging.log4j.core.appender.AbstractAppender;
import org.apache.logging.log4j.core.config.Property;

/** What the plugin logs in this JVM, and what Spark logs of its messages. */
public final class DriverLog extends AbstractAppender {
  private final StringBuffer text = new StringBuffer();

  /** Spark hides the exit code of an executor that it has decommissioned, but from its worker. */
  public final StringBuffer workers = new StringBuffer();

  private final Logger root = (Logger) LogManager.getRootLogger();

  public DriverLog() {
    super("captured", null, null, true, Property.EMPTY_ARRAY);
    start();
    root.get().addAppender(this, Level.INFO, null);
  }

  @Override
  public void append(LogEvent event) {
    if (event.getLoggerName().matches("io\\.gpuguard.*|.*\\.PluginEndpoint")) {
      text.append(event.getMessage().getFormattedMessage()).append('\n');
    } else if (event.getLoggerName().endsWith(".worker.Worker")) {
      workers.append(event.getMessage().getFormattedMessage()).append('\n');
    }
  }

  public void detach() {
    root.get().removeAppender(getName());
  }

  public String text() {
    return text.toString();
  }
}
