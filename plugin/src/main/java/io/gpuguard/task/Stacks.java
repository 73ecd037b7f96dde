package io.gpuguard.task;

import io.gpuguard.config.Redactor;
import io.gpuguard.device.Classification;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Text;
import java.util.Arrays;
import java.util.Objects;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Exceptions and threads as bounded text. The JDK's printing recurses and trusts overrides. */
public final class Stacks {
  public static final int MAX_BYTES = 12 * 1024;
  private static final int MESSAGE_BYTES = 2048;
  private static final int ROOT_FRAMES = 40;
  private static final int OTHER_FRAMES = 8;

  private Stacks() {}

  @SuppressWarnings("ReferenceEquality") // equals may be overridden too.
  public static Incident.@Nullable Thrown describe(
      Classification failure, Redactor redactor, int maxBytes) {
    Throwable root = failure.root();
    if (root == null) {
      return null;
    }
    Incident.Thrown thrown = new Incident.Thrown();
    thrown.type = Text.line(root.getClass().getName(), 256);
    thrown.message = Text.block(redactor.redact(message(root)), MESSAGE_BYTES);
    StringBuilder stack = new StringBuilder(trace(root, redactor, ROOT_FRAMES));
    for (Throwable other : failure.outermost()) {
      if (other != root) {
        stack.append("\nThrown with: ").append(trace(other, redactor, OTHER_FRAMES));
      }
    }
    thrown.stack = Text.block(stack.toString(), maxBytes);
    return thrown;
  }

  /** For an exception that another process has described. */
  public static Incident.Thrown redacted(Incident.Thrown raw, Redactor redactor) {
    Incident.Thrown thrown = new Incident.Thrown();
    thrown.type = Text.line(raw.type, 256);
    thrown.message = Text.block(redactor.redact(raw.message), MESSAGE_BYTES);
    thrown.stack = Text.block(redactor.redact(raw.stack), MAX_BYTES);
    return thrown;
  }

  public static String of(Thread thread, int maxBytes) {
    return Text.block(thread.getState() + frames(thread.getStackTrace(), ROOT_FRAMES), maxBytes);
  }

  public static String message(Throwable t) {
    return fromOverride(() -> Objects.toString(t.getMessage(), ""));
  }

  private static String trace(Throwable t, Redactor redactor, int maxFrames) {
    return Text.line(t.getClass().getName(), 256)
        + ": "
        + redactor.line(message(t), 256)
        + fromOverride(() -> frames(t.getStackTrace(), maxFrames));
  }

  public static String frames(StackTraceElement[] frames, int max) {
    StringBuilder out = new StringBuilder();
    Arrays.stream(frames)
        .limit(max)
        .forEach(frame -> out.append("\n\tat ").append(Text.line(frame.toString(), 300)));
    return frames.length > max
        ? out + "\n\t... " + (frames.length - max) + " more"
        : out.toString();
  }

  private static String fromOverride(Supplier<String> text) {
    try {
      return text.get();
    } catch (OutOfMemoryError e) {
      throw e;
    } catch (Throwable e) {
      return "(unreadable: " + e.getClass().getName() + ")";
    }
  }
}
