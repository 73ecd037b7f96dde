package io.gpuguard.record;

import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonValue;
import java.util.Locale;
import org.apache.commons.lang3.EnumUtils;
import org.jspecify.annotations.Nullable;

/** Whose fault an incident is, why, and what to do next. */
public final class Blame extends Stored {
  private static final long serialVersionUID = 1;

  /** Who is blamed. */
  public enum Target {
    HARDWARE,
    HOST,
    APPLICATION,
    UNKNOWN;

    @JsonCreator
    static Target parse(String name) {
      return EnumUtils.getEnumIgnoreCase(Target.class, name, UNKNOWN);
    }

    @JsonValue
    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  public Target target = Target.UNKNOWN;
  public String evidence = "";
  public String advice = "";

  /** Another process may be the cause, so this counts against neither GPU nor partition. */
  public boolean bystander;

  /**
   * The device itself shows the fault, in a way that no job could cause. A start-up code or an old
   * error is not proof.
   */
  public @Nullable Boolean proven;

  public static Blame of(Target target, String evidence, String advice) {
    Blame blame = new Blame();
    blame.target = target;
    blame.evidence = evidence;
    blame.advice = advice;
    return blame;
  }

  public boolean convictsGpu() {
    return target == Target.HARDWARE || target == Target.HOST;
  }
}
