package io.gpuguard.protocol;

import java.io.Serializable;

/** A partition that must run alone, as the driver describes it to an executor. */
public final class Suspect implements Serializable {
  /** A partition that is no suspect. */
  public static final Suspect NONE = new Suspect(0, 0);

  private static final long serialVersionUID = 1;

  /** A retried task asks whether its partition must run alone. */
  public static final class Inquiry implements Question<Suspect> {
    private static final long serialVersionUID = 1;

    public final int stage;
    public final int partition;

    public Inquiry(int stage, int partition) {
      this.stage = stage;
      this.partition = partition;
    }
  }

  public final int strikes;

  /** For how many milliseconds from its start the suspect keeps other tasks waiting. */
  public final long window;

  public Suspect(int strikes, long window) {
    this.strikes = strikes;
    this.window = window;
  }
}
