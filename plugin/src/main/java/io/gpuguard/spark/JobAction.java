package io.gpuguard.spark;

import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.api.python.PythonRDD;
import org.apache.spark.rdd.RDD;
import org.apache.spark.scheduler.ActiveJob;
import org.jspecify.annotations.Nullable;

/** Tells whether a job is known to exist for the data that it returns, as a collect() does. */
final class JobAction {
  /** Spark's own JSON for the RDD method that is running, with its callers after it. */
  static final String SCOPE = "spark.rdd.scope";

  private static final Pattern NAME = Pattern.compile("\"name\":\"(\\w*)");

  /** Not count(), which users also call only to have a job run. */
  private static final Pattern RETURNS_DATA =
      Pattern.compile(
          "collect\\w*|take\\w*|top|first|reduce\\w*|treeReduce|fold|aggregate|treeAggregate|sum|min|max|stats|countBy\\w+|lookup");

  private JobAction() {}

  static String nameIn(@Nullable String scope) {
    Matcher name = NAME.matcher(Objects.toString(scope, ""));
    return name.find() ? name.group(1) : "";
  }

  static boolean returnsData(ActiveJob job) throws ReflectiveOperationException {
    RDD<?> last = job.finalStage().rdd();
    return job.properties() != null
        && RETURNS_DATA.matcher(nameIn(job.properties().getProperty(SCOPE))).matches()
        && (!(last instanceof PythonRDD) || isNoCountOrForeach((PythonRDD) last));
  }

  /**
   * PySpark builds count() and foreach() on collect(), and its call site is missing or stale
   * whenever two threads run actions. Only the pickled function shows what will run.
   */
  private static boolean isNoCountOrForeach(PythonRDD rdd) throws ReflectiveOperationException {
    StringBuilder command = new StringBuilder();
    Reflect.<Byte>list(Reflect.field(rdd, "func"), "command")
        .forEach(next -> command.append((char) (next & 0xff)));
    // A large function is broadcast instead, and its serialisers with it.
    return StringUtils.contains(command, "pyspark.serializers")
        && !StringUtils.containsAny(command, "RDD.count.", "RDD.foreach");
  }
}
