import java.sql.SQLException;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.aws.s3.S3FileIO;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.jdbc.JdbcClientPool;
import org.apache.iceberg.rest.HTTPRequest;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.apache.iceberg.rest.RESTResponse;
import org.apache.iceberg.rest.responses.ErrorResponse;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.HttpConfiguration;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import software.amazon.awssdk.services.s3.model.BucketAlreadyOwnedByYouException;

/** Apache's REST catalog, on loopback. Takes a port, "atomic" or "stock", then name=value. */
class Serve {
  public static void main(String[] arguments) throws Exception {
    Map<String, String> properties = new HashMap<>();
    for (int index = 2; index < arguments.length; ++index) {
      String[] parts = arguments[index].split("=", 2);
      properties.put(parts[0], parts[1]);
    }
    if (properties.get("warehouse").startsWith("s3://")) {
      createBucket(properties);
    }
    var pool = new JdbcClientPool(1, properties.get("uri"), properties);
    var catalog = new JdbcCatalog(null, unused -> pool, true);
    var hadoop = new Configuration();
    hadoop.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem"); // No checksum files.
    catalog.setConf(hadoop);
    catalog.initialize("lake", properties);
    var adapter =
        arguments[1].equals("atomic") ? new Atomic(catalog, pool) : new RESTCatalogAdapter(catalog);

    var context = new ServletContextHandler();
    context.addServlet(new ServletHolder(new RESTCatalogServlet(adapter)), "/*");
    // A name may have any character.
    context.getServletHandler().setDecodeAmbiguousURIs(true);
    var http = new HttpConfiguration();
    http.setUriCompliance(UriCompliance.UNSAFE);
    var server = new Server();
    var connector = new ServerConnector(server, new HttpConnectionFactory(http));
    connector.setHost("127.0.0.1");
    connector.setPort(Integer.parseInt(arguments[0]));
    server.addConnector(connector);
    server.setHandler(context);
    server.start();
    System.out.println("The catalog is ready");
    server.join();
  }

  static void createBucket(Map<String, String> properties) {
    try (var io = new S3FileIO()) {
      io.initialize(properties);
      String bucket = properties.get("warehouse").split("/")[2];
      io.client().createBucket(request -> request.bucket(bucket));
    } catch (BucketAlreadyOwnedByYouException restarted) {
      // It has its bucket.
    }
  }

  /** The stock adapter commits a transaction's tables one by one. This makes it all or none. */
  static class Atomic extends RESTCatalogAdapter {
    private final JdbcClientPool pool;

    Atomic(JdbcCatalog catalog, JdbcClientPool pool) {
      super(catalog);
      this.pool = pool;
    }

    @Override
    protected synchronized <T extends RESTResponse> T execute(
        HTTPRequest request,
        Class<T> type,
        Consumer<ErrorResponse> errors,
        Consumer<Map<String, String>> headers) {
      run("BEGIN");
      String end = "ROLLBACK";
      try {
        T response = super.execute(request, type, errors, headers);
        end = "COMMIT";
        return response;
      } finally {
        run(end);
      }
    }

    // The pool has one connection, so this is the catalog's.
    private void run(String sql) {
      try {
        pool.run(
            connection -> {
              try (var statement = connection.createStatement()) {
                return statement.execute(sql);
              }
            });
      } catch (SQLException | InterruptedException error) {
        throw new IllegalStateException(error);
      }
    }
  }
}
