#include "encode/debezium/columns.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "encode/formats.h"

namespace tidemark {

DebeziumColumns::DebeziumColumns(const TableVersion& table, const EncoderOptions& options,
                                 std::span<const size_t> loosened)
    : table_(table) {
  for (const Column& column : table.columns) {
    const size_t position = writers_.size();
    ColumnTraits traits = column.traits;
    is_in_key_.push_back(static_cast<char>(std::ranges::count(table.key, position)));
    traits.is_required |= is_in_key_.back() != 0;
    traits.is_required &= std::ranges::count(loosened, position) == 0;
    if (!column.is_hidden) shown_.push_back(position);
    if (traits.is_required) required_.push_back(position);
    names_.push_back(DebeziumFieldName(column.name, options));
    labels_.push_back("," + JsonString(names_.back()) + ":");
    writers_.emplace_back(column.type, traits, options.debezium);
  }
}

void DebeziumColumns::FindMissing(std::span<const Cell> cells, bool is_whole,
                                  std::vector<size_t>& positions) const {
  for (const size_t position : required_) {
    const Cell& cell = cells[position];
    if (!writers_[position].IsNull(cell) || (!is_whole && cell.text.empty())) continue;
    const auto place = std::ranges::lower_bound(positions, position);
    if (place == positions.end() || *place != position) positions.insert(place, position);
  }
}

ConnectSchema DebeziumColumns::SchemaOf(std::string name, std::span<const size_t> positions) const {
  ConnectSchema schema{ConnectSchema::Kind::kStruct, std::move(name)};
  for (const size_t position : positions)
    schema.members.push_back(ConnectSchema(writers_[position].schema()).As(names_[position]));
  return schema;
}

[[gnu::flatten]] Status DebeziumColumns::WriteFields(std::span<const size_t> positions,
                                                     std::span<const Cell> cells,
                                                     ConnectWriter& out) {
  if (out.is_avro()) {
    for (const size_t position : positions) TM_TRY(WriteCell(position, cells[position], out));
    return {};
  }
  Bytes& bytes = out.out();
  size_t skipped = bytes.view().back() == '{' ? 1 : 0;  // The first member has no comma.
  for (const size_t position : positions) {
    const Cell& cell = cells[position];
    std::string_view label = labels_[position];
    label.remove_prefix(std::exchange(skipped, 0));
    char* const start =
        bytes.Room(label.size() + cell.text.size() + DebeziumValueWriter::kPlainBytesMax);
    char* end = CopyBytes(label, start);
    end = cell.state == Cell::State::kText && !table_.columns[position].is_encoded
              ? writers_[position].WritePlain(cell.text, is_in_key_[position] != 0, end)
              : nullptr;
    bytes.Advance(end != nullptr ? end - start : label.size());
    if (end == nullptr) TM_TRY(WriteCell(position, cell, out));
  }
  return {};
}

Status DebeziumColumns::WriteStruct(std::span<const size_t> positions, std::span<const Cell> cells,
                                    ConnectWriter& out) {
  out.OpenStruct();
  TM_TRY(WriteFields(positions, cells, out));
  out.CloseStruct();
  return {};
}

[[gnu::noinline]] Status DebeziumColumns::WriteCell(size_t position, const Cell& cell,
                                                    ConnectWriter& out) {
  const Column& column = table_.columns[position];
  out.set_in_key(is_in_key_[position] != 0);
  if (column.is_encoded && !cell.is_null()) {
    out.out().Append(cell.text);
  } else if (!writers_[position].Write(cell, out)) {
    return UnfitValue(column, cell.text, "the Debezium envelope");
  }
  return {};
}

std::string DebeziumFieldName(std::string_view name, const EncoderOptions& options) {
  return options.format == Format::kAvro ? AdjustForAvro(name) : std::string(name);
}

std::string DebeziumSchemaName(std::string_view topic, std::string_view last,
                               const EncoderOptions& options) {
  if (options.format != Format::kAvro) return std::string(topic) + "." + std::string(last);
  std::string name;
  for (const std::string_view part : Split(topic, '.')) {
    if (!part.empty()) name += AdjustForAvro(part) + ".";
  }
  return name.append(last);
}

std::string WholeTopicOf(const TableVersion& table, const EncoderOptions& options) {
  const std::string& name = options.debezium.name;
  return name.empty() || options.envelope == Envelope::kOutbox ? table.topic
                                                               : name + "." + table.topic;
}

}  // namespace tidemark
