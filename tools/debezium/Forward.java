import com.sun.management.OperatingSystemMXBean;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Avro;
import io.debezium.engine.format.JsonByteArray;
import java.io.FileReader;
import java.lang.management.ManagementFactory;
import java.util.List;
import java.util.Properties;
import java.util.Scanner;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Runs Debezium into Kafka, again and again in one virtual machine, so that it stays warm.
 *
 * <p>A line of input names a properties file, and the next line ends that run. Once Kafka has
 * acknowledged bench.records, it prints the seconds and the CPU seconds since the first record.
 */
public final class Forward implements DebeziumEngine.ChangeConsumer<ChangeEvent<byte[], byte[]>> {
  private static final OperatingSystemMXBean SYSTEM =
      ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);

  private final KafkaProducer<byte[], byte[]> producer;
  private final AtomicLong left;
  private volatile long start;
  private volatile long cpuAtStart;

  private Forward(KafkaProducer<byte[], byte[]> producer, long records) {
    this.producer = producer;
    this.left = new AtomicLong(records);
  }

  public static void main(String[] arguments) throws Exception {
    for (Scanner input = new Scanner(System.in); input.hasNextLine(); ) {
      Properties properties = new Properties();
      properties.load(new FileReader(input.nextLine()));
      run(properties, input);
      System.out.println("stopped");
    }
  }

  private static void run(Properties properties, Scanner input) throws Exception {
    Properties ofProducer = new Properties();
    for (String name : properties.stringPropertyNames()) {
      if (name.startsWith("producer.")) ofProducer.put(name.substring(9), properties.get(name));
    }
    var bytes = new ByteArraySerializer();
    var builder =
        properties.containsKey("converter.apicurio.registry.url")
            ? DebeziumEngine.create(Avro.class)
            : DebeziumEngine.create(JsonByteArray.class);
    long records = Long.parseLong(properties.getProperty("bench.records"));
    try (var producer = new KafkaProducer<>(ofProducer, bytes, bytes);
        var engine =
            builder
                .using(properties)
                .using((success, message, error) -> failOn(error))
                .notifying(new Forward(producer, records))
                .build()) {
      new Thread(engine).start();
      input.nextLine();
    }
  }

  private static void failOn(Throwable error) {
    if (error == null) return;
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  @Override
  public void handleBatch(
      List<ChangeEvent<byte[], byte[]>> events,
      DebeziumEngine.RecordCommitter<ChangeEvent<byte[], byte[]>> committer)
      throws InterruptedException {
    if (events.isEmpty()) return;
    if (start == 0) {
      start = System.nanoTime();
      cpuAtStart = SYSTEM.getProcessCpuTime();
    }
    for (var event : events) {
      producer.send(
          new ProducerRecord<>(event.destination(), event.key(), event.value()),
          (metadata, error) -> onAcknowledged(error));
    }
    committer.markProcessed(events.get(events.size() - 1));
    committer.markBatchFinished();
  }

  private void onAcknowledged(Exception error) {
    failOn(error);
    if (left.decrementAndGet() != 0) return;
    long cpu = SYSTEM.getProcessCpuTime() - cpuAtStart;
    System.out.println((System.nanoTime() - start) / 1e9 + " " + cpu / 1e9);
  }
}
