#include "encode/enriched.h"

#include <unistd.h>

#include <array>

namespace tidemark {

std::map<std::string, std::string> SourceTexts(const TableVersion& table,
                                               const EncoderOptions& options,
                                               const FeedIdentity& identity) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return {{"changefeed_sink", std::string(options.sink_label)},
          {"cluster_id", identity.source},
          {"cluster_name", ""},
          {"database_name", table.path.database},
          {"db_version", "v" + identity.source_version},
          {"job_id", identity.job_id},
          {"node_id", "1"},
          {"node_name", host.data()},
          {"origin", "cockroachdb"},  // Consumers choose their parser by this value.
          {"schema_name", table.path.schema},
          {"source_node_locality", ""},
          {"table_name", table.path.name}};
}

}  // namespace tidemark
