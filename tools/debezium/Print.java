import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.Header;
import io.debezium.engine.format.Json;
import java.io.FileReader;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Properties;
import java.util.StringJoiner;

/** Runs Debezium with a properties file, and prints each record as a line of JSON. */
public final class Print {
  private static final PrintStream OUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);

  public static void main(String[] arguments) throws IOException {
    Properties properties = new Properties();
    properties.load(new FileReader(arguments[0], StandardCharsets.UTF_8));
    DebeziumEngine.create(Json.class).using(properties).notifying(Print::print).build().run();
  }

  private static void print(ChangeEvent<String, String> event) {
    StringJoiner headers = new StringJoiner(",", "{", "}");
    for (Header<Object> header : event.headers()) {
      headers.add("\"" + header.getKey() + "\":" + header.getValue());
    }
    OUT.printf(
        "{\"topic\":\"%s\",\"key\":%s,\"value\":%s,\"headers\":%s}%n",
        event.destination(), event.key(), event.value(), headers);
  }
}
