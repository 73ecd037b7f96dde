package io.gpuguard.record;

import java.util.ArrayList;
import java.util.List;

/** What followed an incident. docs/reference.md describes each field. */
public final class Aftermath extends Stored {
  private static final long serialVersionUID = 1;

  public List<Integer> jobsFailed = new ArrayList<>();
  public List<Integer> jobsSucceeded = new ArrayList<>();
  public boolean gpuWorkedAgain;

  /** Returns a copy that may be added to. */
  public Aftermath copy() {
    Aftermath copy = copy(this, Aftermath.class);
    copy.jobsFailed = new ArrayList<>(jobsFailed);
    copy.jobsSucceeded = new ArrayList<>(jobsSucceeded);
    return copy;
  }

  /** It only grows, so this tells the later of two copies. */
  public int size() {
    return jobsFailed.size() + jobsSucceeded.size() + (gpuWorkedAgain ? 1 : 0);
  }
}
