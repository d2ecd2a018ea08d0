#include "rules/stored.h"

#include <nlohmann/json.hpp>

#include "base/dump_json.h"
#include "base/stored_json.h"

namespace tidemark {

TM_JSON_LIST(BoundColumn, it.written, it.name, it.id, it.newest, it.is_ahead)
TM_JSON_LIST(BoundRule, it.kind, it.text, it.columns, it.pattern, it.reach)

std::string SerializeBoundRules(const BoundRules& rules) {
  nlohmann::json names = nlohmann::json::array();
  for (const auto& [path, via] : rules.names)
    names.push_back(std::tie(path.database, path.schema, path.name, via));
  nlohmann::json json = std::tie(names, rules.is_excluded, rules.is_partition, rules.has_inherited,
                                 rules.rules, rules.former);
  if (rules.shown) json.push_back(*rules.shown);
  return DumpJson(std::move(json));
}

std::optional<BoundRules> ParseBoundRules(std::string_view stored) {
  try {
    const nlohmann::json json = ParseStoredJson(stored);
    BoundRules rules{{}, json.at(1), json.at(2), json.at(3), json.at(4), json.at(5)};
    for (const nlohmann::json& name : json.at(0))
      name.at(3).get_to(rules.names[{name.at(0), name.at(1), name.at(2)}]);
    if (json.size() > 6) json.at(6).get_to(rules.shown.emplace());
    const auto is_known = [](const BoundRule& rule) {
      return rule.kind <= BoundRule::Kind::kQuery;
    };
    return std::ranges::all_of(rules.rules, is_known) ? std::optional(rules) : std::nullopt;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace tidemark
