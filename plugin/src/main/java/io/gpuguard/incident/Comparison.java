package io.gpuguard.incident;

import org.apache.commons.math3.distribution.HypergeometricDistribution;

/**
 * Whether one GPU fails far more, for the work that it does, than chance explains beside the
 * others. An application, the shared directory and the report all ask this.
 */
public final class Comparison {
  /** Fewer could all be one passing trouble, however clean the other GPUs are. */
  public static final int FEWEST = 4;

  /** The tries to assume for each fault, on each GPU alike, where no record says. */
  public static final int UNKNOWN_TRIES = 100;

  /** For whoever asks after every fault, and so gives luck many turns. */
  private static final double CHANCE = 0.0001;

  private static final double CHANCE_IF_ASKED_ONCE = 0.001;
  private static final int FAR_MORE = 3;

  /** Most tasks succeed, so the others start with enough to their credit that FEWEST can tell. */
  private static final int CREDIT = 38;

  private Comparison() {}

  /** Tries include those that failed. */
  public static boolean standsOut(
      long failed, long tries, long failedElsewhere, long succeededElsewhere) {
    return chance(failed, tries, failedElsewhere, succeededElsewhere) < CHANCE;
  }

  public static boolean standsOutInTheEnd(
      long failed, long tries, long failedElsewhere, long succeededElsewhere) {
    return chance(failed, tries, failedElsewhere, succeededElsewhere) < CHANCE_IF_ASKED_ONCE;
  }

  /**
   * Whether faults in quick succession are too many, if that share of the others' came as quickly.
   */
  public static boolean isMoreThanARun(int failed, long asQuickElsewhere, long failedElsewhere) {
    return Math.pow(asQuickElsewhere / (failedElsewhere + 1.0), failed - 1) < CHANCE;
  }

  /** Fisher's exact test. */
  private static double chance(
      long failed, long tries, long failedElsewhere, long succeededElsewhere) {
    long elsewhere = failedElsewhere + succeededElsewhere + CREDIT;
    if (failed < FEWEST
        || (double) failed * elsewhere < (double) FAR_MORE * failedElsewhere * tries) {
      return 1;
    }
    long scale = 1 + (tries + elsewhere) / Integer.MAX_VALUE;
    int all = (int) ((tries + elsewhere) / scale);
    int here = (int) Math.max(failed, tries / scale);
    double chance =
        new HypergeometricDistribution(null, all, (int) (failed + failedElsewhere), here)
            .upperCumulativeProbability((int) failed);
    // Any other stretch of as many tries, on any GPU, might have stood out by luck as well.
    return chance * all / here;
  }
}
