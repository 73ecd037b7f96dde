package io.gpuguard.spark;

import java.util.Arrays;
import java.util.Properties;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.commons.lang3.StringUtils;
import org.jspecify.annotations.Nullable;

/**
 * What a job's action is for, as far as its name tells. That decides whether running a task twice
 * is harmless.
 */
public enum JobAction {
  /** Such as collect(). The driver takes one result for each partition. */
  RETURNS_DATA(
      "collect\\w*|take\\w*|top|first|reduce\\w*|treeReduce|fold|aggregate|treeAggregate|sum|min|max|stats|countBy\\w+|lookup|toLocalIterator|toPandas"),

  /**
   * Users also call count() only to have a job run, so a barrier job's ranks may have other
   * effects.
   */
  COUNTS("count(Async)?"),

  /** Hadoop's commit protocol keeps the files of one attempt for each partition. */
  WRITES_FILES("saveAs\\w+"),

  /**
   * Such as foreach(), and a JDBC write. All that a task produces has left by the time it returns.
   */
  RETURNS_NOTHING("foreach\\w*"),

  /** It may exist for its side effects, as a data source's write does. */
  UNKNOWN("");

  /** Spark's own JSON for the operation that is under way, with its parents after it. */
  private static final Pattern SCOPE_NAME = Pattern.compile("\"name\":\"(\\w*)");

  @SuppressWarnings("ImmutableEnumChecker") // A Pattern is immutable.
  private final Pattern names;

  JobAction(String names) {
    this.names = Pattern.compile(names);
  }

  /** From the local properties that a job was submitted with. */
  static JobAction of(@Nullable Properties job) {
    Matcher scope = SCOPE_NAME.matcher(job == null ? "" : job.getProperty("spark.rdd.scope", ""));
    JobAction action = named(scope.find() ? scope.group(1) : "");
    // PySpark builds its actions on collect() or on none, and keeps the name of the user's action
    // in the call site.
    JobAction called =
        named(
            job == null
                ? ""
                : StringUtils.substringBefore(job.getProperty("callSite.short", ""), " at "));
    return called != UNKNOWN && (action == RETURNS_DATA || action == UNKNOWN) ? called : action;
  }

  private static JobAction named(String name) {
    return Arrays.stream(values())
        .filter(action -> action.names.matcher(name).matches())
        .findFirst()
        .orElse(UNKNOWN);
  }
}
