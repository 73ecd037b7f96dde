package io.gpuguard.record;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import java.time.Instant;
import java.time.format.DateTimeParseException;

/** Turns stored JSON, which anyone may have written, into records that are safe to work with. */
public final class RecordParser {
  public static final String DAMAGED = "cut off or damaged";

  private static final Instant LATEST = Instant.parse("9999-01-01T00:00:00Z");

  /** Its message ends the sentence "The record is". */
  public static final class Unusable extends Exception {
    private static final long serialVersionUID = 1;

    Unusable(String why) {
      super(why, null, false, false);
    }
  }

  private RecordParser() {}

  /** An {@link Incident} or a {@link Quarantine}. */
  public static Stored record(JsonNode json) throws Unusable {
    String kind = json.path("kind").asText();
    if (json.path("version").asInt() > Stored.FORMAT_VERSION) {
      throw new Unusable("of a newer version");
    } else if (!json.has("version")
        || kind.isEmpty()
        || json.path("id").asText().isEmpty()
        || !isTime(json.path("time"))
        || (Quarantine.isKind(kind) && !isTime(json.path("until")))) {
      throw new Unusable(DAMAGED);
    } else if (!kind.equals("incident") && !Quarantine.isKind(kind)) {
      throw new Unusable("of an unknown kind");
    }
    Class<? extends Stored> type = kind.equals("incident") ? Incident.class : Quarantine.class;
    try {
      return Json.MAPPER.treeToValue(json, type);
    } catch (JsonProcessingException e) {
      throw new Unusable(DAMAGED);
    }
  }

  private static boolean isTime(JsonNode text) {
    try {
      Instant time = Instant.parse(text.asText());
      return !time.isBefore(Instant.EPOCH) && time.isBefore(LATEST);
    } catch (DateTimeParseException e) {
      return false;
    }
  }
}
