#include "sink/iceberg/bounds.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "columnar/value_writer.h"
#include "sql/value/numeric.h"

namespace tidemark::iceberg {
namespace {

template <typename Number>
int CompareNumbers(std::string_view left, std::string_view right) {
  const auto one = columnar::NumberOf<Number>(left);
  const auto other = columnar::NumberOf<Number>(right);
  return int{one > other} - int{one < other};
}

}  // namespace

std::optional<PartitionBounds> PartitionBounds::Parse(std::string_view text,
                                                      const TableVersion& version,
                                                      const Layout& layout) {
  try {
    return Read(Json::parse(text), version, layout);
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

PartitionBounds PartitionBounds::Read(const Json& tests, const TableVersion& version,
                                      const Layout& layout) {
  PartitionBounds bounds;
  for (const Json& json : tests) {
    Test& test = bounds.tests_.emplace_back();
    if (json.contains("outside")) {
      for (const Json& other : json.at("outside"))
        test.outside.push_back(Read(other, version, layout));
      continue;
    }
    test.part = json.at("key");
    const size_t place = layout.key.at(test.part);
    test.kind = layout.fields[place].kind;
    test.is_numeric_text = test.kind == columnar::Kind::kString &&
                           version.columns[place].type.kind == TypeKind::kNumeric;
    const auto value_of = [&](const std::string& text) {
      Bytes value;
      columnar::ValueWriter writer(version.columns[place], layout.fields[place], version.topic);
      if (!writer.Append(Cell::Text(text), value)) throw std::runtime_error("unfit");
      return std::string(value.view());
    };
    if (json.contains("from")) test.from = value_of(json.at("from"));
    if (json.contains("to")) test.to = value_of(json.at("to"));
    if (!json.contains("in")) continue;
    test.in.emplace();
    for (const Json& text : json.at("in")) test.in->push_back(value_of(text));
  }
  return bounds;
}

int PartitionBounds::Test::Compare(std::string_view left, std::string_view right) const {
  if (is_numeric_text)
    return sql::numeric::Compare(columnar::BytesOf(left), columnar::BytesOf(right));
  if (kind == columnar::Kind::kDecimal) return CompareNumbers<columnar::Int128>(left, right);
  if (columnar::FixedBytes(kind) == sizeof(int64_t)) return CompareNumbers<int64_t>(left, right);
  if (columnar::FixedBytes(kind) == sizeof(int32_t)) return CompareNumbers<int32_t>(left, right);
  return left.compare(right);  // Of the other kinds, only a uuid has ranges.
}

bool PartitionBounds::Test::Holds(std::span<const std::string_view> key) const {
  if (std::ranges::any_of(outside,
                          [&](const PartitionBounds& other) { return other.Contains(key); }))
    return false;
  if (from.empty() && to.empty() && !in) return true;
  const std::string_view value = key[part];
  const auto is_equal = [&](const std::string& listed) { return Compare(value, listed) == 0; };
  return !columnar::IsNull(value) && (from.empty() || Compare(value, from) >= 0) &&
         (to.empty() || Compare(value, to) < 0) && (!in || std::ranges::any_of(*in, is_equal));
}

bool PartitionBounds::Contains(std::span<const std::string_view> key) const {
  return std::ranges::all_of(tests_, [&](const Test& test) { return test.Holds(key); });
}

}  // namespace tidemark::iceberg
