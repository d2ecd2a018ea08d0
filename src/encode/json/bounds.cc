#include "encode/json/bounds.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <vector>

#include "base/json_string.h"
#include "base/text.h"
#include "encode/json/value.h"

namespace tidemark {
namespace {

std::string WriteBounds(const nlohmann::json& bounds, const TableVersion& table);

std::string WriteBoundsTest(const nlohmann::json& test, const TableVersion& table) {
  std::vector<std::string> items;
  if (test.contains("outside")) {
    for (const nlohmann::json& other : test["outside"]) items.push_back(WriteBounds(other, table));
    return fmt::format(R"({{"outside": [{}]}})", Join(items, ", "));
  }
  const size_t part = test.at("key");
  const Column& column = table.columns[table.key.at(part)];
  const auto write = [&](const nlohmann::json& text) {
    Bytes value;
    JsonValueWriter(column.type, false)
        .Write(Cell::Text(text.get_ref<const std::string&>()), value);
    return std::string(value.view());
  };
  std::string json = fmt::format(R"({{"column": {})", JsonString(column.name));
  if (test.contains("from")) json += R"(, "from": )" + write(test["from"]);
  if (test.contains("in")) {
    for (const nlohmann::json& value : test["in"]) items.push_back(write(value));
    json += fmt::format(R"(, "in": [{}])", Join(items, ", "));
  }
  json += fmt::format(R"(, "key": {})", part);
  if (test.contains("to")) json += R"(, "to": )" + write(test["to"]);
  return json + "}";
}

std::string WriteBounds(const nlohmann::json& bounds, const TableVersion& table) {
  std::vector<std::string> tests;
  for (const nlohmann::json& test : bounds) tests.push_back(WriteBoundsTest(test, table));
  return "[" + Join(tests, ", ") + "]";
}

}  // namespace

std::string BoundsAsJson(const Row& notice) {
  if (notice.cells.empty() || notice.cells.back().is_null()) return "";
  return WriteBounds(nlohmann::json::parse(notice.cells.back().text), *notice.table);
}

}  // namespace tidemark
