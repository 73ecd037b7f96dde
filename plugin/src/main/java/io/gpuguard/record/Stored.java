package io.gpuguard.record;

import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.annotation.JsonInclude;
import java.io.Serializable;

/**
 * A value whose public fields are its JSON. Users keep that JSON, so a field may be added but never
 * renamed or given another meaning. It is filled in once, and not changed after it is published.
 */
@JsonIgnoreProperties(ignoreUnknown = true)
@JsonInclude(JsonInclude.Include.NON_NULL)
public abstract class Stored implements Serializable, Cloneable {
  public static final int FORMAT_VERSION = 1;
  private static final long serialVersionUID = 1;

  Stored() {}

  /** A shallow copy, to fill in further. */
  static <T extends Stored> T copy(T original, Class<T> type) {
    try {
      return type.cast(((Stored) original).clone());
    } catch (CloneNotSupportedException e) {
      throw new AssertionError(e);
    }
  }
}
