#include "encode/json/plan.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/json_string.h"
#include "encode/formats.h"

namespace tidemark {
namespace {

// Kafka Connect's schemas have no type for a value of any shape, so such a value is written as
// text.
const Type& ConnectTypeOf(const Type& type) {
  static const Type text;
  static const Type texts{TypeKind::kArray, ',', {text}};
  const auto has_any_shape = [](const Type& one) {
    return one.kind == TypeKind::kJson || one.kind == TypeKind::kJsonb ||
           one.kind == TypeKind::kComposite;
  };
  if (type.kind == TypeKind::kArray && has_any_shape(type.members.front())) return texts;
  return has_any_shape(type) ? text : type;  // NOLINT(bugprone-return-const-ref-from-parameter)
}

}  // namespace

JsonPlan::JsonPlan(const TableVersion& version, const EncoderOptions& options)
    : table(version), topic(JsonString(table.topic)) {
  std::vector<std::string> names;
  writers.reserve(table.columns.size());
  columns.reserve(table.columns.size());
  for (const Column& column : table.columns) {
    names.push_back(column.name);
    const Type& type = WrittenTypeOf(column);
    writers.emplace_back(options.enriched_schema ? ConnectTypeOf(type) : type,
                         options.json_null_as_object);
  }
  for (const JsonMember& member : SortedMembers(names)) {
    if (std::ranges::count(table.key, member.position) != 0) key_columns.push_back(member);
    if (IsInValue(table.columns[member.position], options)) columns.push_back(member);
  }
}

void WriteUnavailable(const Row& row, Bytes& out) {
  std::vector<std::string_view> names;
  for (size_t position = 0; position < row.cells.size(); ++position) {
    if (row.cells[position].is_unavailable()) names.emplace_back(row.table->columns[position].name);
  }
  std::ranges::sort(names);
  std::string_view separator = "[";
  for (const std::string_view name : names) {
    out.Append(std::exchange(separator, ", "));
    AppendJsonString(name, out);
  }
  out.Append(']');
}

void WriteInteger(int64_t value, Bytes& out) {
  constexpr size_t kBytesMax = 20;
  char* to = out.Room(kBytesMax);
  out.Advance(std::to_chars(to, to + kBytesMax, value).ptr - to);
}

}  // namespace tidemark
