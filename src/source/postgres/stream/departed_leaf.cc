#include "source/postgres/stream/departed_leaf.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "sql/value/text_form.h"

namespace tidemark::pg {

std::shared_ptr<const DepartedLeaf> DepartedLeaf::Of(const WatchedTable& table, Oid oid,
                                                     const TableFacts* facts) {
  const auto find = [&](Oid leaf) { return facts == nullptr ? nullptr : facts->FindLeaf(leaf); };
  const auto has_stayed = [&](const WatchedLeaf& leaf) {
    const RelationInfo* now = find(leaf.oid);
    return now != nullptr && now->attachment == leaf.attachment;
  };
  const WatchedLeaf* known = table.partitioned ? table.FindLeaf(oid) : nullptr;
  if (known == nullptr || has_stayed(*known)) return nullptr;

  auto departed = std::make_shared<DepartedLeaf>();
  departed->types_.resize(table.shape.key.size());
  // It may have been attached again, with other bounds.
  const RelationInfo* again = find(oid);
  if (departed->Add(known->bounds, table.shape, departed->own_) &&
      (again == nullptr || departed->Add(again->bounds, table.shape, departed->own_))) {
    return departed;
  }
  departed->own_.clear();
  for (const WatchedLeaf& other : table.leaves) {
    if (has_stayed(other)) departed->Add(find(other.oid)->bounds, table.shape, departed->others_);
  }
  return departed;
}

bool DepartedLeaf::Add(const std::string& text, const TableVersion& shape,
                       std::vector<Bounds>& to) {
  if (text.empty()) return false;
  Bounds bounds;
  bool is_readable = true;
  for (const nlohmann::json& given : nlohmann::json::parse(text)) {
    Test& test = bounds.emplace_back(Test{.part = given.at("key")});
    if (test.part >= shape.key.size()) return false;
    // An enum's labels are compared as texts.
    const sql::DataType type = types_[test.part].emplace(
        sql::DataType::FromOid(shape.columns[shape.key[test.part]].type_oid)
            .value_or(sql::DataType{sql::Scalar::kText}));
    const auto read = [&](const nlohmann::json& value) {
      Result<sql::Value> parsed = sql::ParseValue(value.get<std::string>(), type);
      is_readable &= parsed.has_value();
      return std::move(parsed).value_or(sql::Value());
    };
    if (given.contains("from")) test.from = read(given["from"]);
    if (given.contains("to")) test.to = read(given["to"]);
    if (given.contains("in"))
      std::ranges::transform(given["in"], std::back_inserter(test.list.emplace()), read);
  }
  if (is_readable) to.push_back(std::move(bounds));
  return is_readable;
}

bool DepartedLeaf::IsStray(const KeyPart& key) const {
  sql::Values values(types_.size());
  for (size_t part = 0; part < types_.size(); ++part) {
    const auto& type = types_[part];
    if (!type) continue;
    const std::optional<std::string_view> text = key(part);
    if (!text) return false;
    Result<sql::Value> value = sql::ParseValue(*text, *type);
    if (!value) return false;
    values[part] = *std::move(value);
  }
  return own_.empty() ? IsWithin(others_, values) : !IsWithin(own_, values);
}

bool DepartedLeaf::IsWithin(const std::vector<Bounds>& any, const sql::Values& key) const {
  const auto holds = [&](const Test& test) {
    const auto order = [&](const sql::Value& other) {
      return sql::Compare(key[test.part], other, types_[test.part].value_or(sql::DataType()));
    };
    if (test.list)
      return std::ranges::any_of(*test.list, [&](const auto& one) { return order(one) == 0; });
    return (test.from.is_null() || order(test.from) >= 0) &&
           (test.to.is_null() || order(test.to) < 0);
  };
  return std::ranges::any_of(
      any, [&](const Bounds& bounds) { return std::ranges::all_of(bounds, holds); });
}

}  // namespace tidemark::pg
