import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.LocationProviders;
import org.apache.iceberg.MetadataColumns;
import org.apache.iceberg.Schema;
import org.apache.iceberg.SchemaParser;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableMetadataParser;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.TableUtil;
import org.apache.iceberg.aws.s3.S3FileIO;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.BaseDeleteLoader;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.BaseDVFileWriter;
import org.apache.iceberg.deletes.PositionDelete;
import org.apache.iceberg.exceptions.CommitFailedException;
import org.apache.iceberg.exceptions.NoSuchTableException;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.LocationProvider;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.rest.RESTCatalog;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.TypeUtil;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.ByteBuffers;
import org.apache.iceberg.util.DateTimeUtil;
import org.apache.iceberg.util.DeleteFileSet;
import org.apache.iceberg.util.SnapshotUtil;
import software.amazon.awssdk.core.sync.RequestBody;
import software.amazon.awssdk.services.s3.model.S3Exception;

/**
 * Reads and changes unpartitioned tables with Iceberg's own library. Each line of input is a
 * command in JSON, and each line of output its answer. tools/rig/iceberg.py is the other side.
 */
class Engine {
  static final ObjectMapper JSON = new ObjectMapper();
  static final Configuration HADOOP = new Configuration();

  public static void main(String[] arguments) throws IOException {
    HADOOP.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem"); // No checksum files.
    var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    var output = new PrintStream(System.out, true, UTF_8);
    System.setOut(System.err);
    for (String line; (line = input.readLine()) != null; ) {
      Map<String, Object> answer = new HashMap<>();
      try {
        answer.put("result", open(JSON.readTree(line)));
      } catch (Exception | LinkageError error) {
        var trace = new StringWriter();
        error.printStackTrace(new PrintWriter(trace));
        answer.put("error", trace.toString());
      }
      output.println(JSON.writeValueAsString(answer));
    }
    System.exit(0);
  }

  static Object open(JsonNode command) throws IOException {
    Map<String, String> properties = new HashMap<>();
    for (var entry : command.get("properties").properties()) {
      properties.put(entry.getKey(), entry.getValue().asText());
    }
    if (properties.containsKey("uri")) {
      try (var catalog = new RESTCatalog()) {
        catalog.setConf(HADOOP);
        catalog.initialize("lake", properties);
        var name = TableIdentifier.of(JSON.treeToValue(command.get("name"), String[].class));
        return run(command, catalog.loadTable(name));
      }
    }
    String directory = command.get("directory").asText();
    if (!directory.startsWith("s3://")) {
      return run(command, new HadoopTables(HADOOP).load(directory));
    }
    try (var io = new S3FileIO()) {
      io.initialize(properties);
      return run(command, new BaseTable(new S3Directory(io, directory), directory));
    }
  }

  static Object run(JsonNode command, Table table) throws IOException {
    switch (command.get("do").asText()) {
      case "read" -> {
        return read(table, command.get("at"));
      }
      case "delete" -> {
        return delete(table, command.get("where"));
      }
      case "append" -> append(table, command.get("rows"));
      case "rewrite" -> rewrite(table, command.get("files").asInt());
      case "rewrite_manifests" -> table.rewriteManifests().clusterBy(file -> 0).commit();
      case "expire" ->
          table.expireSnapshots().expireOlderThan(Long.MAX_VALUE).retainLast(1).commit();
      default -> throw new IllegalArgumentException("unknown command: " + command);
    }
    return null;
  }

  static <T> List<T> all(CloseableIterable<T> items) throws IOException {
    List<T> list = new ArrayList<>();
    try (items) {
      items.forEach(list::add);
    }
    return list;
  }

  static Object answer(Schema schema, List<Record> rows) throws IOException {
    return Map.of(
        "schema", JSON.readTree(SchemaParser.toJson(schema)),
        "rows", rows.stream().map(row -> encode(schema.asStruct(), row)).toList());
  }

  static Object read(Table table, JsonNode at) throws IOException {
    if (at.isNull()) {
      return answer(table.schema(), all(IcebergGenerics.read(table).build()));
    }
    long id = at.isTextual() ? table.snapshot(at.asText()).snapshotId() : at.asLong();
    Schema schema = SnapshotUtil.schemaFor(table, id);
    return answer(schema, all(IcebergGenerics.read(table).useSnapshot(id).project(schema).build()));
  }

  static OutputFileFactory names(Table table, FileFormat format) {
    return OutputFileFactory.builderFor(table, 0, 0).format(format).build();
  }

  static GenericFileWriterFactory writers(Table table, Schema schema) {
    return new GenericFileWriterFactory.Builder(table)
        .dataSchema(schema)
        .dataFileFormat(FileFormat.PARQUET)
        .deleteFileFormat(FileFormat.PARQUET)
        .build();
  }

  static DataFile write(Table table, Schema schema, List<Record> rows) throws IOException {
    var file = names(table, FileFormat.PARQUET).newOutputFile();
    var writer = writers(table, schema).newDataWriter(file, table.spec(), null);
    try (writer) {
      rows.forEach(writer::write);
    }
    return writer.toDataFile();
  }

  static void append(Table table, JsonNode given) throws IOException {
    List<Record> rows = new ArrayList<>();
    given.forEach(row -> rows.add((Record) decode(table.schema().asStruct(), row)));
    table.newAppend().appendFile(write(table, table.schema(), rows)).commit();
  }

  /** Like Spark's, it keeps the snapshot's sequence number and the rows' lineage. */
  static void rewrite(Table table, int files) throws IOException {
    var start = table.currentSnapshot();
    List<FileScanTask> tasks = all(table.newScan().planFiles());
    if (tasks.isEmpty()) {
      return;
    }
    Schema schema =
        TableUtil.supportsRowLineage(table)
            ? MetadataColumns.schemaWithRowLineage(table.schema())
            : table.schema();
    List<Record> rows = all(IcebergGenerics.read(table).project(schema).build());
    Collections.reverse(rows);
    var rewrite =
        table
            .newRewrite()
            .validateFromSnapshot(start.snapshotId())
            .dataSequenceNumber(start.sequenceNumber());
    var deletes = DeleteFileSet.create();
    for (var task : tasks) {
      rewrite.deleteFile(task.file());
      deletes.addAll(task.deletes());
    }
    deletes.forEach(rewrite::deleteFile);
    int each = (rows.size() + files - 1) / files;
    for (int from = 0; from < rows.size(); from += each) {
      rewrite.addFile(write(table, schema, rows.subList(from, Math.min(from + each, rows.size()))));
    }
    rewrite.commit();
  }

  /** Removes the first row that has these values, by its position. */
  static Object delete(Table table, JsonNode where) throws IOException {
    var place = new Schema(MetadataColumns.FILE_PATH, MetadataColumns.ROW_POSITION);
    Schema schema = TypeUtil.join(table.schema(), place);
    List<Record> rows = all(IcebergGenerics.read(table).project(schema).build());
    Record row = rows.stream().filter(each -> has(table, each, where)).findFirst().orElseThrow();
    String path = row.getField("_file").toString();
    long position = (Long) row.getField("_pos");
    var delta =
        table
            .newRowDelta()
            .validateFromSnapshot(table.currentSnapshot().snapshotId())
            .validateDataFilesExist(List.of(path))
            .validateDeletedFiles();
    if (TableUtil.formatVersion(table) < 3) {
      var file = names(table, FileFormat.PARQUET).newOutputFile();
      var writer = writers(table, table.schema()).newPositionDeleteWriter(file, table.spec(), null);
      try (writer) {
        writer.write(PositionDelete.<Record>create().set(path, position));
      }
      delta.addDeletes(writer.toDeleteFile());
    } else {
      // A data file has one vector, so the new one takes in the old.
      var old =
          all(table.newScan().planFiles()).stream()
              .filter(task -> task.file().location().equals(path))
              .flatMap(task -> task.deletes().stream())
              .toList();
      var loader = new BaseDeleteLoader(file -> table.io().newInputFile(file));
      var writer =
          new BaseDVFileWriter(
              names(table, FileFormat.PUFFIN),
              unused -> old.isEmpty() ? null : loader.loadPositionDeletes(old, path));
      try (writer) {
        writer.delete(path, position, table.spec(), null);
      }
      writer.result().deleteFiles().forEach(delta::addDeletes);
      writer.result().rewrittenDeleteFiles().forEach(delta::removeDeletes);
    }
    delta.commit();
    return answer(table.schema(), List.of(row));
  }

  static boolean has(Table table, Record row, JsonNode values) {
    for (var entry : values.properties()) {
      Object wanted = decode(table.schema().findType(entry.getKey()), entry.getValue());
      if (!Objects.equals(wanted, row.getField(entry.getKey()))) {
        return false;
      }
    }
    return true;
  }

  /** Times are counts of days or microseconds, fractions are text, and bytes are hexadecimal. */
  static Object encode(Type type, Object value) {
    if (value == null) {
      return null;
    }
    return switch (type.typeId()) {
      case BOOLEAN, INTEGER, LONG -> value;
      case FLOAT, DOUBLE -> Double.toString(((Number) value).doubleValue());
      case DECIMAL, STRING, UUID -> value.toString();
      case DATE -> ((LocalDate) value).toEpochDay();
      case TIME -> ((LocalTime) value).toNanoOfDay() / 1000;
      case TIMESTAMP -> {
        var time =
            value instanceof LocalDateTime local
                ? local.atOffset(ZoneOffset.UTC)
                : (OffsetDateTime) value;
        yield time.toEpochSecond() * 1_000_000 + time.getNano() / 1000;
      }
      case BINARY -> HexFormat.of().formatHex(ByteBuffers.toByteArray((ByteBuffer) value));
      case FIXED -> HexFormat.of().formatHex((byte[]) value);
      case LIST ->
          ((List<?>) value)
              .stream().map(item -> encode(type.asListType().elementType(), item)).toList();
      case STRUCT ->
          type.asStructType().fields().stream()
              .map(field -> encode(field.type(), ((Record) value).getField(field.name())))
              .toList();
      default -> throw new IllegalArgumentException("cannot encode " + type);
    };
  }

  static Object decode(Type type, JsonNode value) {
    if (value.isNull()) {
      return null;
    }
    return switch (type.typeId()) {
      case BOOLEAN -> value.asBoolean();
      case INTEGER -> value.asInt();
      case LONG -> value.asLong();
      case FLOAT -> Float.valueOf(value.asText());
      case DOUBLE -> Double.valueOf(value.asText());
      case DECIMAL -> new BigDecimal(value.asText()).setScale(((Types.DecimalType) type).scale());
      case STRING -> value.asText();
      case UUID -> UUID.fromString(value.asText());
      case DATE -> LocalDate.ofEpochDay(value.asLong());
      case TIME -> DateTimeUtil.timeFromMicros(value.asLong());
      case TIMESTAMP ->
          ((Types.TimestampType) type).shouldAdjustToUTC()
              ? DateTimeUtil.timestamptzFromMicros(value.asLong())
              : DateTimeUtil.timestampFromMicros(value.asLong());
      case BINARY -> ByteBuffer.wrap(HexFormat.of().parseHex(value.asText()));
      case FIXED -> HexFormat.of().parseHex(value.asText());
      case LIST -> {
        List<Object> items = new ArrayList<>();
        value.forEach(item -> items.add(decode(type.asListType().elementType(), item)));
        yield items;
      }
      case STRUCT -> {
        var record = GenericRecord.create(type.asStructType());
        for (int index = 0; index < record.size(); ++index) {
          record.set(index, decode(record.struct().fields().get(index).type(), value.get(index)));
        }
        yield record;
      }
      default -> throw new IllegalArgumentException("cannot decode " + type);
    };
  }

  /** The layout of HadoopTables, in S3. A conditional write stands in for its rename. */
  static class S3Directory implements TableOperations {
    private final S3FileIO io;
    private final String directory;
    private int version;
    private TableMetadata current;

    S3Directory(S3FileIO io, String directory) {
      this.io = io;
      this.directory = directory;
      var hint = io.newInputFile(metadataFileLocation("version-hint.text"));
      if (!hint.exists()) {
        throw new NoSuchTableException("Table does not exist at location: %s", directory);
      }
      try (var stream = hint.newStream()) {
        version = Integer.parseInt(new String(stream.readAllBytes(), UTF_8).trim());
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }

    private String file(int number) {
      return metadataFileLocation("v" + number + ".metadata.json");
    }

    private void put(String location, String text, String ifNoneMatch) {
      String[] parts = location.split("/", 4);
      io.client()
          .putObject(
              request -> request.bucket(parts[2]).key(parts[3]).ifNoneMatch(ifNoneMatch),
              RequestBody.fromString(text));
    }

    @Override
    public TableMetadata current() {
      return current == null ? refresh() : current;
    }

    @Override
    public TableMetadata refresh() {
      while (io.newInputFile(file(version + 1)).exists()) {
        ++version;
        current = null;
      }
      if (current == null) {
        current = TableMetadataParser.read(io, file(version));
      }
      return current;
    }

    @Override
    public void commit(TableMetadata base, TableMetadata next) {
      if (base != current()) {
        throw new CommitFailedException("The metadata is stale");
      }
      try {
        put(file(version + 1), TableMetadataParser.toJson(next), "*");
      } catch (S3Exception error) {
        throw error.statusCode() == 412 ? new CommitFailedException(error, "It exists") : error;
      }
      put(metadataFileLocation("version-hint.text"), Integer.toString(version + 1), null);
      refresh();
    }

    @Override
    public FileIO io() {
      return io;
    }

    @Override
    public String metadataFileLocation(String name) {
      return directory + "/metadata/" + name;
    }

    @Override
    public LocationProvider locationProvider() {
      return LocationProviders.locationsFor(directory, current().properties());
    }
  }
}
