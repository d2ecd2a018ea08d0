#include "sink/forms.h"

namespace tidemark {
namespace {

using enum SinkField::Kind;

constexpr SinkField kTopicPrefix{"topic_prefix", "Topic prefix", "shop."};
constexpr SinkField kFileLayout{"partition_format", "Directories", "daily|hourly|table|flat"};
constexpr SinkField kDatabase{"database", "Database", "copier@localhost:5432/copy"};
constexpr SinkField kPassword{"password", "Password", "", kSecret};
constexpr SinkField kExistingRows{"existing_rows", "If a table has rows", "refuse|replace|keep"};
constexpr SinkField kAwsEndpoint{"AWS_ENDPOINT", "Endpoint, if not Amazon's",
                                 "http://localhost:9000"};
constexpr SinkField kAwsKeyId{"AWS_ACCESS_KEY_ID", "Access key, if not the server's", ""};
constexpr SinkField kAwsSecret{"AWS_SECRET_ACCESS_KEY", "Secret key", "", kSecret};

}  // namespace

const std::vector<SinkForm>& SinkForms() {
  static const std::vector<SinkForm> forms{
      {"Kafka",
       "A topic for each table",
       "kafka://{brokers}",
       {{"brokers", "Brokers", "localhost:9092"},
        kTopicPrefix,
        {"sasl_user", "User", "", kText, "sasl_enabled=true"},
        {"sasl_password", "Password", "", kSecret},
        {"sasl_mechanism", "Mechanism", "PLAIN|SCRAM-SHA-256|SCRAM-SHA-512"},
        {"tls_enabled", "Use TLS", "", kSwitch}}},
      {"Files",
       "On the server's disk",
       "nodelocal://1/{directory}",
       {{"directory", "Directory, below --files-dir", "orders"}, kFileLayout}},
      {"S3",
       "Files in a bucket",
       "s3://{place}",
       {{"place", "Bucket and path", "changes/orders"},
        kFileLayout,
        kAwsEndpoint,
        kAwsKeyId,
        kAwsSecret}},
      {"Webhook",
       "Batches over HTTP",
       "webhook-{url}",
       {{"url", "URL", "https://example.com/changes"}}},
      {"Mirror",
       "A live copy in PostgreSQL",
       "postgres://{database}",
       {kDatabase, kPassword, {"schema", "Copy", "tables|full"}, kExistingRows}},
      {"Iceberg",
       "Tables in a REST catalog",
       "iceberg-{catalog}",
       {{"catalog", "Catalog's URL", "https://catalog.example.com"},
        {"warehouse", "Warehouse", ""},
        {"token", "Token", "", kSecret},
        kExistingRows}},
      {"Iceberg files",
       "Tables with no catalog",
       "iceberg-{place}",
       {{"place", "Bucket, or file:// below --files-dir", "s3://bucket/lake"},
        kExistingRows,
        kAwsEndpoint,
        kAwsKeyId,
        kAwsSecret}},
      {"SQL log", "Messages in one table", "experimental-sql://{database}", {kDatabase, kPassword}},
      {"Nowhere", "Discards all, for a trial", "null://", {}},
  };
  return forms;
}

}  // namespace tidemark
