import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.table.api.TableEnvironment;

/**
 * Runs SQL scripts one after another on a Flink in this JVM, and prints for each the seconds from its
 * first read to its end. The arguments are the folder that has config.yaml, and the scripts.
 */
public final class Jobs {
  public static void main(String[] arguments) throws Exception {
    for (String script : Arrays.copyOfRange(arguments, 1, arguments.length)) {
      var tables = TableEnvironment.create(GlobalConfiguration.loadConfiguration(arguments[0]));
      OrderedParquet.firstRead.set(0);
      for (String statement : Files.readString(Path.of(script)).split(";")) {
        tables.executeSql(statement).await();
      }
      System.out.println((System.nanoTime() - OrderedParquet.firstRead.get()) / 1e9);
    }
    System.exit(0);
  }
}
