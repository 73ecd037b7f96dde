package io.gpuguard.it.comparison;

import static java.util.stream.Collectors.toList;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.apache.commons.lang3.StringUtils;

/** One value of each of the independent choices that make up a workload. */
final class Choices implements Serializable {
  private static final long serialVersionUID = 1;

  enum Where {
    TASK_THREAD,
    POOL_WITH_CONTEXT,
    POOL_WITHOUT_CONTEXT,
    CHILD,
    DETACHED_SERVER
  }

  enum Shares {
    NOTHING,
    MONITOR,
    PERMIT,
    GPU_SEMAPHORE,
    FUTURE_WITH_TIME_OUT,
    ROW_LOCK
  }

  enum OnError {
    RAISES,
    IGNORES,
    WRITES_NULL,
    FALLS_BACK
  }

  enum Sink {
    PARQUET,
    JDBC,
    SOCKET,
    COLLECT
  }

  enum Call {
    PLAINLY,
    IN_FOREACH_BATCH,
    BESIDE_ANOTHER_ACTION
  }

  enum Fault {
    NO_FAULT,
    OWN_FAULT,
    /** The neighbour runs the same code, and shares the same things but for the row lock. */
    NEIGHBOURS_FAULT,
    /** The job itself uses no GPU and shares nothing, so stock Spark gets it right. */
    NEIGHBOURS_FAULT_CPU_ONLY
  }

  enum Logs {
    BOTH_LINES,
    ONLY_THE_FIRST_LINE
  }

  private final Map<Class<?>, Enum<?>> chosen = new LinkedHashMap<>();

  /** What is not given gets its first value. */
  Choices(Enum<?>... given) {
    dimensions(true)
        .forEach(values -> chosen.put(values.get(0).getDeclaringClass(), values.get(0)));
    Arrays.stream(given).forEach(value -> chosen.put(value.getDeclaringClass(), value));
  }

  <T extends Enum<T>> T of(Class<T> choice) {
    return choice.cast(chosen.get(choice));
  }

  boolean has(Enum<?> value) {
    return chosen.containsValue(value);
  }

  private static List<List<Enum<?>>> dimensions(boolean withRapids) {
    return Stream.of(
            Where.values(),
            Shares.values(),
            OnError.values(),
            Sink.values(),
            Call.values(),
            Fault.values(),
            Logs.values())
        .map(
            values ->
                Arrays.<Enum<?>>stream(values)
                    .filter(value -> withRapids || value != Shares.GPU_SEMAPHORE)
                    .collect(toList()))
        .collect(toList());
  }

  static Choices random(Random random, boolean withRapids) {
    return new Choices(
        dimensions(withRapids).stream()
            .map(values -> values.get(random.nextInt(values.size())))
            .toArray(Enum<?>[]::new));
  }

  /** Workloads with a fault, in which every two values of different choices meet at least once. */
  static List<Choices> coveringEveryPair(Random random, boolean withRapids) {
    Supplier<Choices> next = () -> withAFault(random, withRapids);
    Set<List<Enum<?>>> missing = new HashSet<>();
    for (List<Enum<?>> some : dimensions(withRapids)) {
      for (List<Enum<?>> others : dimensions(withRapids)) {
        some.forEach(
            one -> others.forEach(other -> missing.addAll(new Choices(one, other).pairs())));
      }
    }
    missing.removeIf(pair -> pair.contains(Fault.NO_FAULT));
    List<Choices> all = new ArrayList<>();
    while (!missing.isEmpty()) {
      Choices best =
          Stream.generate(next)
              .limit(200)
              .max(
                  Comparator.comparingLong(
                      one -> one.pairs().stream().filter(missing::contains).count()))
              .get();
      if (missing.removeAll(best.pairs())) {
        all.add(best);
      }
    }
    return all;
  }

  static Choices withAFault(Random random, boolean withRapids) {
    return Stream.generate(() -> random(random, withRapids))
        .filter(one -> !one.has(Fault.NO_FAULT))
        .findFirst()
        .get();
  }

  Choices with(Enum<?> value) {
    return new Choices(
        Stream.concat(chosen.values().stream(), Stream.of(value)).toArray(Enum<?>[]::new));
  }

  private Set<List<Enum<?>>> pairs() {
    Set<List<Enum<?>>> pairs = new HashSet<>();
    chosen
        .values()
        .forEach(one -> chosen.values().forEach(other -> pairs.add(Arrays.asList(one, other))));
    return pairs;
  }

  @Override
  public String toString() {
    return StringUtils.join(chosen.values(), " ");
  }
}
