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
  const bool is_copied = config.copy_reader != nullptr && !HashesKey(planned) &&
                         config.copy_reader->HasPartitions(planned.path);
  return config.routes_partitions ||
         (!config.whole_topics.contains(planned.topic) && (!bounds.empty() || is_copied));
}

}  // namespace tidemark::pg
