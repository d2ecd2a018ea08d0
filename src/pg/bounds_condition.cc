#include "pg/bounds_condition.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <vector>

#include "base/text.h"
#include "pg/connection.h"

namespace tidemark::pg {

std::string ConditionOfBounds(const TableVersion& table, const std::string& bounds) {
  std::vector<std::string> conditions;
  const auto literal = [](const nlohmann::json& value) {
    return Enclose(value.get<std::string>(), '\'');
  };
  for (const nlohmann::json& test : nlohmann::json::parse(bounds.empty() ? "[]" : bounds)) {
    if (test.contains("outside")) {
      for (const nlohmann::json& other : test["outside"]) {
        const std::string within = ConditionOfBounds(table, other.dump());
        conditions.push_back(within.empty() ? "false" : "NOT (" + within + ")");
      }
      continue;
    }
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
