#include "spec/source_options.h"

#include <fmt/core.h>

#include "row/names.h"

namespace tidemark {

std::string TopicNaming::Of(const TablePath& table) const {
  std::string topic = table.name;
  if (is_full || is_debezium || table.schema != "public") topic = table.schema + "." + topic;
  if (is_full || (is_debezium && !has_prefix)) topic = table.database + "." + topic;
  return is_debezium ? DebeziumTopic(topic) : topic;
}

std::string TopicNaming::OfTransactions(const std::string& database) const {
  if (has_prefix) return "transaction";
  return DebeziumTopic((server_name.empty() ? database : server_name) + ".transaction");
}

Error TopicNaming::Clash(std::string_view topic) const {
  return {fmt::format("two tables would have the topic {}", topic),
          is_debezium ? "give them separate feeds and prefixes" : "add the option full_table_name"};
}

}  // namespace tidemark
