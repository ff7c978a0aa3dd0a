import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.PriorityQueue;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.FileSourceSplit;
import org.apache.flink.connector.file.src.assigners.FileSplitAssigner;
import org.apache.flink.core.fs.Path;
import org.apache.flink.formats.parquet.ParquetColumnarRowInputFormat;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.connector.source.ScanTableSource;
import org.apache.flink.table.connector.source.SourceProvider;
import org.apache.flink.table.connector.source.abilities.SupportsProjectionPushDown;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.hadoop.conf.Configuration;

/**
 * Flink's own file source and Parquet reader, with the files handed out in the order of their names.
 * The connector `filesystem` hands them out in any order, which would make most rows late.
 */
public final class OrderedParquet implements DynamicTableSourceFactory {
  /** The {@link System#nanoTime} at which a reader first asked for a file, or else 0. */
  static final AtomicLong firstRead = new AtomicLong();

  private static final int ROWS_PER_READ = 2048;
  private static final ConfigOption<String> PATH =
      ConfigOptions.key("path").stringType().noDefaultValue();

  @Override
  public String factoryIdentifier() {
    return "ordered-parquet";
  }

  @Override
  public Set<ConfigOption<?>> requiredOptions() {
    return Set.of(PATH);
  }

  @Override
  public Set<ConfigOption<?>> optionalOptions() {
    return Set.of();
  }

  @Override
  public DynamicTableSource createDynamicTableSource(Context context) {
    String path = context.getCatalogTable().getOptions().get(PATH.key());
    return new Scan(path, context.getPhysicalRowDataType());
  }

  private static final class Scan implements ScanTableSource, SupportsProjectionPushDown {
    private final String path;
    private DataType columns;

    Scan(String path, DataType columns) {
      this.path = path;
      this.columns = columns;
    }

    @Override
    public ScanRuntimeProvider getScanRuntimeProvider(ScanContext context) {
      var format =
          new ParquetColumnarRowInputFormat<FileSourceSplit>(
              new Configuration(false),
              (RowType) columns.getLogicalType(),
              context.createTypeInformation(columns),
              ROWS_PER_READ,
              /* isUtcTimestamp= */ true,
              /* isCaseSensitive= */ true);
      var files = FileSource.forBulkFileFormat(format, new Path(path));
      return SourceProvider.of(files.setSplitAssigner(ByName::new).build());
    }

    @Override
    public boolean supportsNestedProjection() {
      return false;
    }

    @Override
    public void applyProjection(int[][] fields, DataType projected) {
      columns = projected;
    }

    @Override
    public ChangelogMode getChangelogMode() {
      return ChangelogMode.insertOnly();
    }

    @Override
    public DynamicTableSource copy() {
      return new Scan(path, columns);
    }

    @Override
    public String asSummaryString() {
      return path;
    }
  }

  private static final class ByName implements FileSplitAssigner {
    private final PriorityQueue<FileSourceSplit> splits =
        new PriorityQueue<>(Comparator.comparing(split -> split.path().getName()));

    ByName(Collection<FileSourceSplit> initial) {
      splits.addAll(initial);
    }

    @Override
    public Optional<FileSourceSplit> getNext(String host) {
      firstRead.compareAndSet(0, System.nanoTime());
      return Optional.ofNullable(splits.poll());
    }

    @Override
    public void addSplits(Collection<FileSourceSplit> returned) {
      splits.addAll(returned);
    }

    @Override
    public Collection<FileSourceSplit> remainingSplits() {
      return List.copyOf(splits);
    }
  }
}
