package io.gpuguard.policy;

import org.apache.commons.math3.distribution.HypergeometricDistribution;

/**
 * Tests whether one GPU fails far more often than the other GPUs, for the work that it does, and
 * more than chance explains. Only a running driver knows how much work each GPU did, so the report
 * command does not use this.
 */
final class Comparison {
  /** Fewer failures could all come from one passing problem, however clean the other GPUs are. */
  static final int FEWEST = 4;

  /** The test is repeated after every fault, so chance gets many tries and each must be strict. */
  private static final double CHANCE = 0.0001;

  /**
   * With many tasks even a small difference is significant, so the rate must also be this many
   * times higher.
   */
  private static final int FAR_MORE = 3;

  /**
   * Successes that the other GPUs are assumed to have had, so that FEWEST failures in a row can
   * stand out in a new application.
   */
  private static final int CREDIT = 38;

  private Comparison() {}

  /**
   * Whether this many faults in quick succession are more than chance explains, given the share of
   * the other GPUs' faults that came as quickly.
   */
  static boolean isMoreThanARun(int failed, long asQuickElsewhere, long failedElsewhere) {
    return Math.pow(asQuickElsewhere / (failedElsewhere + 1.0), failed - 1) < CHANCE;
  }

  /** Fisher's exact test. The counts of tries include the tries that failed. */
  static boolean standsOut(long failed, long tries, long failedElsewhere, long succeededElsewhere) {
    long elsewhere = failedElsewhere + succeededElsewhere + CREDIT;
    if (failed < FEWEST
        || (double) failed * elsewhere < (double) FAR_MORE * failedElsewhere * tries) {
      return false;
    }
    long scale = 1 + (tries + elsewhere) / Integer.MAX_VALUE;
    int all = (int) ((tries + elsewhere) / scale);
    int here = (int) Math.max(failed, tries / scale);
    double chance =
        new HypergeometricDistribution(null, all, (int) (failed + failedElsewhere), here)
            .upperCumulativeProbability((int) failed);
    // Any other stretch of as many tries, on any GPU, might have stood out by luck as well.
    return chance * all / here < CHANCE;
  }
}
