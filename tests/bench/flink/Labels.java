import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.FunctionHint;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.TableFunction;

/** Looks an id up in the CSV file that the job parameter `labels` names. */
@FunctionHint(output = @DataTypeHint(value = "STRING", bridgedTo = StringData.class))
public final class Labels extends TableFunction<StringData> {
  private transient Map<Long, StringData> labels;

  @Override
  public void open(FunctionContext context) throws IOException {
    labels = new HashMap<>();
    for (String line : Files.readAllLines(Path.of(context.getJobParameter("labels", null)))) {
      String[] fields = line.split(",");
      labels.put(Long.valueOf(fields[0]), StringData.fromString(fields[1]));
    }
  }

  public void eval(Long id) {
    StringData label = labels.get(id);
    if (label != null) {
      collect(label);
    }
  }
}
