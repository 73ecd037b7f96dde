package io.gpuguard.cli;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.MappingIterator;
import io.gpuguard.record.Json;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.RecordParser;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.CharConversionException;
import java.io.IOException;
import java.io.InputStream;
import java.io.SequenceInputStream;
import org.apache.commons.io.IOUtils;

/** Finds the records in one stream: an event log, or JSON records in any layout. */
final class RecordScanner {
  private static final int HEAD_BYTES = 128 * 1024;

  private enum Content {
    EVENTS,
    RECORDS,
    EMPTY,
    OTHER
  }

  private RecordScanner() {}

  /** Returns false if it is no log at all. An event log that has only just begun is empty. */
  static boolean scan(InputStream raw, String file, Findings findings) throws IOException {
    ByteArrayOutputStream beginning = new ByteArrayOutputStream();
    IOUtils.copyLarge(raw, beginning, 0, HEAD_BYTES);
    byte[] head = beginning.toByteArray();
    Content content = sniff(head);
    InputStream in = new SequenceInputStream(new ByteArrayInputStream(head), raw);
    if (content == Content.EVENTS) {
      new EventLogReader(findings, file).read(in);
    } else if (content == Content.RECORDS) {
      records(in, file, findings);
    }
    return content == Content.EMPTY
        ? file.matches(".*/events_[^/]*|.*\\.inprogress")
        : content != Content.OTHER;
  }

  /** Goes by the first object's field names. */
  private static Content sniff(byte[] head) throws IOException {
    try (JsonParser json = Json.MAPPER.createParser(head)) {
      JsonToken first = json.nextToken();
      if (first == null) {
        return Content.EMPTY;
      }
      if ((first == JsonToken.START_ARRAY ? json.nextToken() : first) == JsonToken.START_OBJECT) {
        for (String name = json.nextFieldName(); name != null; name = json.nextFieldName()) {
          json.nextToken();
          if (name.equals("Event") && first == JsonToken.START_OBJECT) {
            return Content.EVENTS;
          } else if (name.equals("kind")
              && (json.getText().equals("incident") || Quarantine.isKind(json.getText()))) {
            return Content.RECORDS;
          }
          json.skipChildren();
        }
      }
      return Content.OTHER;
    } catch (JsonProcessingException | CharConversionException e) {
      return Content.OTHER;
    }
  }

  private static void records(InputStream in, String file, Findings findings) throws IOException {
    try (MappingIterator<JsonNode> records = Json.MAPPER.readerFor(JsonNode.class).readValues(in)) {
      while (records.hasNextValue()) {
        findings.add(records.nextValue(), file);
      }
    } catch (JsonProcessingException e) {
      findings.skip(RecordParser.DAMAGED, file);
    }
  }
}
