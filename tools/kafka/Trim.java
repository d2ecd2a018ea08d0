import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.common.TopicPartition;

/** Takes a broker's address, then topic:partition:offset, and removes the records before each. */
class Trim {
  public static void main(String[] arguments) throws Exception {
    try (Admin admin = Admin.create(Map.of("bootstrap.servers", arguments[0]))) {
      for (int index = 1; index < arguments.length; ++index) {
        String[] parts = arguments[index].split(":");
        var partition = new TopicPartition(parts[0], Integer.parseInt(parts[1]));
        var records = RecordsToDelete.beforeOffset(Long.parseLong(parts[2]));
        admin.deleteRecords(Map.of(partition, records)).all().get();
      }
    }
  }
}
