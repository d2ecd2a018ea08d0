#include "source/postgres/catalog/bounds.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <span>

#include "base/text.h"
#include "base/utf8.h"
#include "rules/plan.h"
#include "sql/lexer.h"

namespace tidemark::pg {
namespace {

// Adds to `test` what PostgreSQL prints as "FOR VALUES FROM (1) TO (MAXVALUE)", or as
// "FOR VALUES IN ('a', NULL)". Returns false for any other text.
bool ParseBound(const std::string& text, nlohmann::json& test) {
  const auto tokens = Tokenize(text);
  if (!tokens || !text.starts_with("FOR VALUES ")) return false;
  std::string member;
  for (const Token& token : std::span(*tokens).subspan(2)) {
    const bool is_bool = token.Is("true") || token.Is("false");
    if (token.Is("from") || token.Is("to") || token.Is("in")) {
      member = token.text;
      if (member == "in") test[member] = nlohmann::json::array();
    } else if (is_bool || token.kind == Token::Kind::kString ||
               token.kind == Token::Kind::kNumber) {
      if (member.empty() || !IsUtf8(token.text)) return false;
      const std::string value = is_bool ? token.text.substr(0, 1) : token.text;
      (member == "in" ? test[member].emplace_back() : test[member]) = value;
    }
  }
  return !member.empty();
}

}  // namespace

std::string ReadBounds(const RelationInfo& leaf, const RelationInfo& root,
                       const std::map<Oid, RelationInfo>& relations) {
  nlohmann::json tests;
  for (const RelationInfo* member = &leaf; member->oid != root.oid;) {
    const auto parent = relations.find(member->parent);
    if (parent == relations.end()) return "";
    const auto part = std::ranges::find(root.key, parent->second.partition_column);
    nlohmann::json test{{"key", part - root.key.begin()}};
    if (part == root.key.end() || !ParseBound(member->partition_bound, test)) return "";
    tests.push_back(std::move(test));
    member = &parent->second;
  }
  std::ranges::reverse(tests);
  return tests.empty() ? "" : tests.dump();
}

void HideBounds(const TableVersion& planned, WatchedLeaf& leaf) {
  if (planned.plan == nullptr || leaf.bounds.empty()) return;
  const auto is_guarded = [&](const nlohmann::json& test) {
    return planned.plan->guarded_key_parts.contains(test.at("key").get<size_t>());
  };
  if (std::ranges::any_of(nlohmann::json::parse(leaf.bounds), is_guarded)) leaf.bounds.clear();
}

void HideBounds(const TableVersion& planned, WatchedTable& table) {
  for (WatchedLeaf& leaf : table.leaves) HideBounds(planned, leaf);
}

std::string BoundsForNotice(const WatchedTable& table, const WatchedLeaf& leaf) {
  if (!leaf.bounds.empty()) return leaf.bounds;
  std::vector<std::string> others;
  for (const WatchedLeaf& other : table.leaves) {
    if (other.oid == leaf.oid || IsNew(other.life)) continue;
    if (other.bounds.empty()) return "";
    others.push_back(other.bounds);
  }
  return fmt::format(R"([{{"outside":[{}]}}])", Join(others, ","));
}

bool CanRemovePartition(const Config& config, const TableVersion& planned,
                        const std::string& bounds) {
  return config.routes_partitions ||
         (!config.whole_topics.contains(planned.topic) &&
          (!bounds.empty() || (config.options.needs.exact_copy && !HashesKey(planned))));
}

std::string ConditionOfBounds(const TableVersion& table, const std::string& bounds) {
  std::vector<std::string> conditions;
  const auto literal = [](const nlohmann::json& value) {
    return Enclose(value.get<std::string>(), '\'');
  };
  for (const nlohmann::json& test : nlohmann::json::parse(bounds.empty() ? "[]" : bounds)) {
    const std::string column = QuoteName(table.columns[table.key.at(test.at("key"))].name);
    if (test.contains("from")) conditions.push_back(column + " >= " + literal(test["from"]));
    if (test.contains("to")) conditions.push_back(column + " < " + literal(test["to"]));
    if (!test.contains("in")) continue;
    std::vector<std::string> values;
    for (const nlohmann::json& value : test["in"]) values.push_back(literal(value));
    conditions.push_back(values.empty() ? "false"
                                        : fmt::format("{} IN ({})", column, Join(values, ", ")));
  }
  return Join(conditions, " AND ");
}

}  // namespace tidemark::pg
