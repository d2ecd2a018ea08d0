#include "encode/json/plan.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/json_string.h"
#include "encode/formats.h"

namespace tidemark {

JsonPlan::JsonPlan(const TableVersion& version, const EncoderOptions& options)
    : table(version), topic(JsonString(table.topic)) {
  std::vector<std::string> names;
  for (const Column& column : table.columns) {
    names.push_back(column.name);
    writers.emplace_back(WrittenTypeOf(column), options.json_null_as_object);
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
