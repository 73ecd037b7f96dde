package io.gpuguard.drain;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.record.Drain;
import io.gpuguard.support.Threads;
import java.util.Arrays;
import java.util.concurrent.Semaphore;
import org.apache.spark.storage.BlockManagerId;
import org.junit.jupiter.api.Test;
import scala.Option;

class UploadsTest {
  private static final BlockManagerId GOOD = BlockManagerId.apply("1", "host", 1, Option.empty());
  private static final BlockManagerId BAD = BlockManagerId.apply("2", "host", 2, Option.empty());

  private static DrainOrder.End twentyBlocksTo(BlockManagerId... peers) {
    Uploads uploads = new Uploads(Arrays.asList(peers));
    for (int block = 0; block < 20; block++) {
      uploads.add(
          peer -> {
            if (peer.equals(BAD)) {
              throw new IllegalStateException("refused");
            }
            return 10;
          },
          "rdd_0_" + block);
    }
    return uploads.run("0", Threads.now() + 60_000);
  }

  @Test
  void whatOnePeerRefusesGoesToAnother() {
    DrainOrder.End end = twentyBlocksTo(BAD, GOOD);
    assertThat(end.outcome).isEqualTo(Drain.Outcome.COMPLETE);
    assertThat(end.blocksSaved).hasSize(20).doesNotHaveDuplicates();
    assertThat(end.bytes).isEqualTo(200);
  }

  @Test
  void nothingCountsAsSavedIfEveryPeerRefuses() {
    DrainOrder.End end = twentyBlocksTo(BAD);
    assertThat(end.outcome).isEqualTo(Drain.Outcome.REFUSED);
    assertThat(end.blocksSaved).isEmpty();
  }

  @Test
  void aPeerThatNeverAnswersCostsOnlyTheTimeOut() {
    Semaphore answer = new Semaphore(0);
    Uploads uploads = new Uploads(Arrays.asList(GOOD));
    uploads.add(
        peer -> {
          answer.acquireUninterruptibly();
          return 10;
        },
        "rdd_0_0");
    DrainOrder.End end = uploads.run("0", Threads.now() + 20);
    answer.release();
    assertThat(end.outcome).isEqualTo(Drain.Outcome.TIMED_OUT);
    assertThat(end.blocksSaved).isEmpty();
  }
}
