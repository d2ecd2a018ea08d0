#include "encode/enriched.h"

#include <unistd.h>

#include <array>

namespace tidemark {
namespace {

const char* SinkName(SinkClass sink) {
  switch (sink) {
    case SinkClass::kKafka:
      return "kafka";
    case SinkClass::kWebhook:
      return "webhook";
    case SinkClass::kSqlLog:
      return "sql";
    case SinkClass::kNull:
      return "null";
    default:
      return "sinkless_buffer";
  }
}

}  // namespace

std::map<std::string, std::string> SourceTexts(const TableVersion& table, const Options& options,
                                               const FeedIdentity& identity) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return {{"changefeed_sink", SinkName(options.sink)},
          {"cluster_id", identity.source},
          {"cluster_name", ""},
          {"database_name", table.path.database},
          {"db_version", "v" + identity.source_version},
          {"job_id", identity.job_id},
          {"node_id", "1"},
          {"node_name", host.data()},
          {"origin", "cockroachdb"},  // Consumers choose their parser by it.
          {"schema_name", table.path.schema},
          {"source_node_locality", ""},
          {"table_name", table.path.name}};
}

}  // namespace tidemark
