import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetSocketAddress;
import java.util.*;
import org.apache.iceberg.*;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.GenericAppenderFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.BaseDVFileWriter;
import org.apache.iceberg.deletes.PositionDelete;
import org.apache.iceberg.encryption.EncryptedOutputFile;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.apache.iceberg.types.Types;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.servlet.ServletHolder;

/**
 * Serves a JDBC catalog over REST. Each line of input is a command, a table and arguments, and gets a line in
 * answer. The tables that it creates have the columns `id` and `k`, and are partitioned by `k`.
 */
public class IcebergCatalog {
    static final JdbcCatalog catalog = new JdbcCatalog();
    static final Map<String, DataFile> lastFiles = new HashMap<>();

    public static void main(String[] arguments) throws Exception {
        catalog.initialize("java", Map.of(
                "uri", "jdbc:sqlite:" + arguments[0] + "/catalog.db",
                "warehouse", arguments[0],
                "io-impl", TestTables.LocalFileIO.class.getName(),
                "clients", "1",
                "jdbc.busy_timeout", "60000",
                "jdbc.strict-mode", "true"));
        catalog.createNamespace(Namespace.of("java"));
        var server = new Server(new InetSocketAddress("127.0.0.1", 0));
        var handler = new ServletContextHandler();
        handler.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
        server.setHandler(handler);
        server.start();
        System.out.println("http://127.0.0.1:" + server.getURI().getPort());
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            var words = List.of(line.split(" "));
            try {
                var name = TableIdentifier.parse(words.get(1));
                System.out.println("ok " + run(words.get(0), name, words.subList(2, words.size())));
            } catch (Throwable error) {
                error.printStackTrace();
                System.out.println("failed");
            }
        }
        System.exit(0);
    }

    static Object run(String command, TableIdentifier name, List<String> words) throws IOException {
        if (command.equals("create")) {
            var schema = new Schema(
                    Types.NestedField.required(1, "id", Types.LongType.get()),
                    Types.NestedField.optional(2, "k", Types.fromTypeName(words.size() > 1 ? words.get(1) : "string")));
            var spec = PartitionSpec.builderFor(schema).identity("k").build();
            return catalog.createTable(name, schema, spec, Map.of("format-version", words.get(0))).name();
        }
        var table = catalog.loadTable(name);
        switch (command) {
            case "append" -> table.newAppend().appendFile(rows(table, FileFormat.PARQUET, words)).commit();
            case "append-avro" -> table.newAppend().appendFile(rows(table, FileFormat.AVRO, words)).commit();
            case "delete-positions" -> table.newRowDelta().addDeletes(positions(table, words)).commit();
            case "delete-keys" -> table.newRowDelta().addDeletes(keys(table, words)).commit();
            case "upsert" -> table.newRowDelta()
                    .addDeletes(keys(table, words))
                    .addRows(rows(table, FileFormat.PARQUET, words))
                    .commit();
            case "compact" -> table.newRewrite()
                    .deleteFile(lastFiles.get(table.name()))
                    .addFile(rows(table, FileFormat.PARQUET, words))
                    .commit();
            case "roll-back" -> table.manageSnapshots().rollbackTo(table.currentSnapshot().parentId()).commit();
            case "tag" -> table.manageSnapshots().createTag(words.get(0), table.currentSnapshot().snapshotId()).commit();
            case "expire" -> table.expireSnapshots().expireOlderThan(Long.MAX_VALUE).retainLast(1).commit();
            case "rename" -> table.updateSchema().renameColumn(words.get(0), words.get(1)).commit();
            case "drop-column" -> table.updateSchema().deleteColumn(words.get(0)).commit();
            case "add-column" -> table.updateSchema()
                    .addColumn(words.get(0), Types.fromTypeName(words.get(1)),
                            words.size() > 2 ? Expressions.lit(words.get(2)) : null)
                    .commit();
            case "add-bucket" -> table.updateSpec().addField(Expressions.bucket(words.get(0), 4)).commit();
            case "rename-partition" -> table.updateSpec().renameField(words.get(0), words.get(1)).commit();
            case "drop" -> catalog.dropTable(name, false);
            case "read" -> {
                var ids = new ArrayList<Long>();
                var filter = words.isEmpty() ? Expressions.alwaysTrue() : Expressions.equal("id", Long.valueOf(words.get(0)));
                try (var rows = IcebergGenerics.read(table).where(filter).build()) {
                    rows.forEach(row -> ids.add((Long) row.getField("id")));
                }
                Collections.sort(ids);
                return ids;
            }
            default -> throw new IllegalArgumentException(command);
        }
        return table.currentSnapshot() == null ? "" : table.currentSnapshot().snapshotId();
    }

    // Below, the first word is the value of `k`, and the others are ids or positions.

    static StructLike partition(Table table, List<String> words) {
        return GenericRecord.create(table.spec().partitionType()).copy(table.spec().fields().get(0).name(), k(table, words));
    }

    static Object k(Table table, List<String> words) {
        return table.schema().findType("k") instanceof Types.UUIDType ? UUID.fromString(words.get(0)) : words.get(0);
    }

    static List<Long> numbers(List<String> words) {
        return words.stream().skip(1).map(Long::valueOf).toList();
    }

    static EncryptedOutputFile file(Table table, FileFormat format) {
        return OutputFileFactory.builderFor(table, 0, 0).format(format).build().newOutputFile();
    }

    static GenericAppenderFactory writers(Table table) {
        return new GenericAppenderFactory(table.schema(), table.spec(), new int[] {1}, table.schema().select("id"), null);
    }

    static DataFile rows(Table table, FileFormat format, List<String> words) throws IOException {
        var writer = writers(table).newDataWriter(file(table, format), format, partition(table, words));
        try (writer) {
            var row = GenericRecord.create(table.schema()).copy("k", k(table, words));
            numbers(words).forEach(id -> writer.write(row.copy("id", id)));
        }
        lastFiles.put(table.name(), writer.toDataFile());
        return writer.toDataFile();
    }

    static DeleteFile keys(Table table, List<String> words) throws IOException {
        var format = FileFormat.PARQUET;
        var writer = writers(table).newEqDeleteWriter(file(table, format), format, partition(table, words));
        try (writer) {
            numbers(words).forEach(id -> writer.write(GenericRecord.create(table.schema().select("id")).copy("id", id)));
        }
        return writer.toDeleteFile();
    }

    /** Positions in the data file that was written last. */
    static DeleteFile positions(Table table, List<String> words) throws IOException {
        var target = lastFiles.get(table.name()).location();
        if (TableUtil.formatVersion(table) >= 3) {
            var files = OutputFileFactory.builderFor(table, 0, 0).format(FileFormat.PUFFIN).build();
            var writer = new BaseDVFileWriter(files, path -> null);
            try (writer) {
                numbers(words).forEach(position -> writer.delete(target, position, table.spec(), partition(table, words)));
            }
            return writer.result().deleteFiles().get(0);
        }
        var format = FileFormat.PARQUET;
        var writer = writers(table).newPosDeleteWriter(file(table, format), format, partition(table, words));
        try (writer) {
            numbers(words).forEach(position -> writer.write(PositionDelete.<Record>create().set(target, position, null)));
        }
        return writer.toDeleteFile();
    }
}
