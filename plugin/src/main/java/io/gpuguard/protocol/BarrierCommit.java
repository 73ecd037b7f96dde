package io.gpuguard.protocol;

/** A barrier task is about to ask Spark whether it may commit, so its job must not run again. */
public final class BarrierCommit implements Question<Heard> {
  private static final long serialVersionUID = 1;

  public final int stage;

  public BarrierCommit(int stage) {
    this.stage = stage;
  }
}
