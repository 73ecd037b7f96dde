package io.gpuguard.it.remote;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.catalog.TableProvider;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.connector.write.BatchWrite;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** A DataSource V2 sink whose tasks append their numbers to one file as they commit. */
@SuppressWarnings("deprecation")
public final class FileSink implements TableProvider, SupportsWrite, WriteBuilder, BatchWrite {
  private String file;

  @Override
  public StructType inferSchema(CaseInsensitiveStringMap options) {
    return schema();
  }

  @Override
  public Table getTable(StructType schema, Transform[] partitioning, Map<String, String> options) {
    file = options.get("file");
    return this;
  }

  @Override
  public String name() {
    return file;
  }

  @Override
  public StructType schema() {
    return new StructType().add("value", "long");
  }

  @Override
  public Set<TableCapability> capabilities() {
    return EnumSet.of(TableCapability.BATCH_WRITE);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return this;
  }

  @Override
  public BatchWrite buildForBatch() {
    return this;
  }

  @Override
  public DataWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
    String target = file;
    return (partition, task) -> new Appender(target);
  }

  @Override
  public void commit(WriterCommitMessage[] messages) {}

  @Override
  public void abort(WriterCommitMessage[] messages) {}

  private static final class Appender implements DataWriter<InternalRow> {
    private final String file;
    private final List<String> lines = new ArrayList<>();

    Appender(String file) {
      this.file = file;
    }

    @Override
    public void write(InternalRow row) {
      lines.add("" + row.getLong(0));
    }

    @Override
    public WriterCommitMessage commit() throws IOException {
      Files.write(Paths.get(file), lines, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
      return null;
    }

    @Override
    public void abort() {}

    @Override
    public void close() {}
  }
}
