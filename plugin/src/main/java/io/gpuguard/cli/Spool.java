package io.gpuguard.cli;

import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import java.io.Closeable;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;

/** Whole incidents wait on disk for --json and the page: together they may not fit the heap. */
final class Spool implements Closeable {
  private final RandomAccessFile file;

  Spool() throws IOException {
    Path path = Files.createTempFile("gpu-guard-report", null);
    file = new RandomAccessFile(path.toFile(), "rw");
    // Then nothing is left behind, however the process ends.
    Files.delete(path);
  }

  /** Returns its place. All puts come before the first get. */
  long put(Incident incident) throws IOException {
    byte[] json = Json.MAPPER.writeValueAsBytes(incident);
    long place = file.getFilePointer();
    file.write(
        ByteBuffer.allocate(Integer.BYTES + json.length).putInt(json.length).put(json).array());
    return place;
  }

  Incident get(long place) throws IOException {
    file.seek(place);
    byte[] json = new byte[file.readInt()];
    file.readFully(json);
    return Json.MAPPER.readValue(json, Incident.class);
  }

  @Override
  public void close() throws IOException {
    file.close();
  }
}
