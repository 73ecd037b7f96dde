package io.gpuguard.executor;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.executor.IsolationQueue.Turn;
import io.gpuguard.protocol.Suspect;
import org.junit.jupiter.api.Test;

class IsolationQueueTest {
  private static final long MAX_WAIT = 60_000;
  private final IsolationQueue turns = new IsolationQueue(MAX_WAIT);

  private Turn suspect(int strikes, long now) {
    return turns.arrive(new Suspect(strikes, 5000), now);
  }

  private Turn running(long now) {
    Turn turn = turns.arrive(Suspect.NONE, now);
    assertThat(turns.tryStart(turn, now)).isTrue();
    return turn;
  }

  private void assertStartsAt(Turn turn, long time) {
    assertThat(turns.tryStart(turn, time - 1)).as("too early").isFalse();
    assertThat(turns.tryStart(turn, time)).as("on time").isTrue();
  }

  @Test
  void aSuspectWaitsForTheRunningTasksAndNewcomersWaitOutItsWindow() {
    Turn earlier = running(0);
    Turn suspect = suspect(2, 10);
    Turn newcomer = turns.arrive(Suspect.NONE, 20);
    assertThat(turns.tryStart(suspect, 9000)).isFalse();
    assertThat(turns.tryStart(newcomer, 9000)).isFalse();
    turns.end(earlier, 10_000);
    assertStartsAt(suspect, 11_000);
    assertStartsAt(newcomer, 16_001);
  }

  @Test
  void aSuspectThatEndsHoldsNobodyUp() {
    Turn suspect = suspect(2, 0);
    assertStartsAt(suspect, 1000);
    turns.end(suspect, 1100);
    running(1100);
  }

  @Test
  void theLikeliestSuspectGoesFirstAndTheNextAfterItsWindow() {
    Turn second = suspect(2, 0);
    Turn first = suspect(3, 900);
    assertThat(turns.tryStart(second, 1900)).isFalse();
    assertStartsAt(first, 1900);
    assertStartsAt(second, 6901);
  }

  @Test
  void fromItsThirdStrikeASuspectWaitsEvenForThosePastTheirWindow() {
    Turn cleared = suspect(2, 0);
    assertStartsAt(cleared, 1000);
    Turn likely = suspect(3, 2000);
    assertThat(turns.tryStart(likely, 30_000)).isFalse();
    turns.end(cleared, 30_000);
    assertStartsAt(likely, 31_000);
  }

  @Test
  void nobodyWaitsPastTheLimitNorForASuspectThatHasCompany() {
    running(0);
    Turn suspect = suspect(2, 0);
    assertStartsAt(suspect, MAX_WAIT);
    running(MAX_WAIT);
  }

  @Test
  void aWindowLongerThanTheLimitIsCutShortOnce() {
    assertStartsAt(turns.arrive(new Suspect(2, 10 * MAX_WAIT), 0), 1000);
    assertStartsAt(turns.arrive(Suspect.NONE, 2000), 2000 + MAX_WAIT);
    running(2000 + MAX_WAIT);
  }

  @Test
  void ofEqualSuspectsTheQuickestGoesFirst() {
    Turn slow = turns.arrive(new Suspect(2, 2 * MAX_WAIT), 0);
    Turn quick = suspect(2, 500);
    assertThat(turns.tryStart(slow, 1500)).isFalse();
    assertStartsAt(quick, 1500);
  }
}
