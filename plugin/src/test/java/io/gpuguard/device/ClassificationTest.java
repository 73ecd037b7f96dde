package io.gpuguard.device;

import static org.assertj.core.api.Assertions.assertThat;

import ai.rapids.cudf.Exceptions;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

class ClassificationTest {
  @Test
  void findsAFatalExceptionExactlyWhenOneIsReachable() {
    for (int seed = 0; seed < 500; seed++) {
      Random random = new Random(seed);
      List<Throwable> nodes = new ArrayList<>();
      nodes.add(new Exception("ai.rapids.cudf.CudaFatalException: cudaErrorIllegalAddress"));
      for (int i = random.nextInt(12); i > 0; i--) {
        attach(nodes, random.nextBoolean() ? new Exception() : Exceptions.nonFatal(700), random);
        attach(nodes, nodes.get(random.nextInt(nodes.size())), random);
      }
      assertThat(Classification.of(nodes.get(0)).fatal()).as("seed %d", seed).isFalse();
      Throwable fatal = random.nextBoolean() ? Exceptions.fatal(700) : Exceptions.fatalSubclass();
      attach(nodes, fatal, random);
      Classification found = Classification.of(nodes.get(0));
      assertThat(found.fatal() && found.root() == fatal).as("seed %d", seed).isTrue();
    }
  }

  /** An existing node makes a cycle or a diamond. */
  private static void attach(List<Throwable> nodes, Throwable child, Random random) {
    Throwable parent = nodes.get(random.nextInt(nodes.size()));
    if (parent != child && parent.getCause() == null && random.nextBoolean()) {
      parent.initCause(child);
    } else if (parent != child) {
      parent.addSuppressed(child);
    }
    nodes.add(child);
  }

  @Test
  void reachesTheEndOfADeepChain() {
    Throwable chain = Exceptions.fatal(700);
    for (int i = 0; i < 10_000; i++) {
      chain = new Exception("link", chain);
    }
    assertThat(Classification.of(chain).fatal()).isTrue();
  }

  @Test
  void givesUpOnAnEndlessChain() {
    class Endless extends Exception {
      Endless() {
        super(null, null, false, false);
      }

      @Override
      public Throwable getCause() {
        return new Endless();
      }
    }
    assertThat(Classification.of(new Endless()).fatal()).isFalse();
  }

  @Test
  void looksPastBrokenOverrides() {
    Exception broken =
        new Exception() {
          @Override
          public Throwable getCause() {
            return getCause();
          }

          @Override
          public int hashCode() {
            throw new IllegalStateException();
          }

          @Override
          public boolean equals(Object other) {
            return true;
          }
        };
    broken.addSuppressed(Exceptions.fatal(700));
    assertThat(Classification.of(broken).fatal()).isTrue();
  }

  @Test
  void theRootOfAnOrdinaryFailureIsItsDeepestCause() {
    Exception cause = new Exception();
    Exception outer = new Exception(cause);
    outer.addSuppressed(new Exception());
    assertThat(Classification.of(outer).root()).isSameAs(cause);
    assertThat(Classification.of(null).root()).isNull();
  }

  @Test
  void aStreakCountsOnlyCudaErrorsAndEndsOnlyWithASuccess() {
    ErrorStreak streak = new ErrorStreak(3);
    Classification cuda = Classification.of(Exceptions.nonFatal(1));
    assertThat(streak.failed(cuda, 1) || streak.failed(cuda, 1)).isFalse();
    streak.succeeded();
    assertThat(streak.failed(cuda, 1) || streak.failed(cuda, 1)).isFalse();
    assertThat(streak.failed(Classification.of(new Exception()), 0)).isFalse();
    assertThat(streak.failed(Classification.of(Exceptions.nonFatal(2)), 2)).isFalse();
    assertThat(
            streak.failed(
                Classification.of(new OutOfMemoryError().initCause(Exceptions.nonFatal(1))), 1))
        .isFalse();
    assertThat(streak.failed(cuda, 1)).isTrue();
    assertThat(new ErrorStreak(0).failed(cuda, 1)).isFalse();
  }
}
