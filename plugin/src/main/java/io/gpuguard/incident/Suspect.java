package io.gpuguard.incident;

import java.io.Serializable;
import org.jspecify.annotations.Nullable;

/** A partition that must run alone, as the driver describes it to an executor. */
public final class Suspect {
  public final int strikes;

  /** For how many milliseconds from its start it keeps other tasks waiting. */
  public final long window;

  /** What a retried task asks. The answer is null, or {@link Suspect#asAnswer}. */
  public static final class Question implements Serializable {
    private static final long serialVersionUID = 1;

    public final int stage;
    public final int partition;

    public Question(int stage, int partition) {
      this.stage = stage;
      this.partition = partition;
    }
  }

  public Suspect(int strikes, long window) {
    this.strikes = strikes;
    this.window = window;
  }

  public Object asAnswer() {
    return new long[] {strikes, window};
  }

  public static @Nullable Suspect fromAnswer(@Nullable Object answer) {
    return answer instanceof long[]
        ? new Suspect((int) ((long[]) answer)[0], ((long[]) answer)[1])
        : null;
  }
}
