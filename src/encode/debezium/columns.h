#pragma once

#include <span>
#include <string>
#include <vector>

#include "encode/debezium/value.h"
#include "spec/encoder_options.h"

namespace tidemark {

// The columns of one table version, as the fields of Debezium's structs. For one thread.
class DebeziumColumns {
 public:
  // `table` must outlive the columns. The columns at the positions in `loosened` are optional, even
  // if the version requires them.
  DebeziumColumns(const TableVersion& table, const EncoderOptions& options,
                  std::span<const size_t> loosened = {});

  // The positions of the columns that a value has.
  const std::vector<size_t>& shown() const { return shown_; }
  DebeziumValueWriter& writer(size_t position) { return writers_[position]; }

  // Adds to the sorted `positions` the required columns that leave as nulls. Such columns occur
  // since the log does not say when a column loses its NOT NULL. Unless `is_whole`, a null cell
  // stands for a value that is not known, and does not count.
  void FindMissing(std::span<const Cell> cells, bool is_whole,
                   std::vector<size_t>& positions) const;

  ConnectSchema SchemaOf(std::string name, std::span<const size_t> positions) const;
  // As WriteStruct, without the braces.
  Status WriteFields(std::span<const size_t> positions, std::span<const Cell> cells,
                     ConnectWriter& out);
  Status WriteStruct(std::span<const size_t> positions, std::span<const Cell> cells,
                     ConnectWriter& out);
  Status WriteCell(size_t position, const Cell& cell, ConnectWriter& out);

 private:
  const TableVersion& table_;
  std::vector<size_t> shown_;
  std::vector<size_t> required_;
  std::vector<char> is_in_key_;
  std::vector<std::string> names_;
  std::vector<std::string> labels_;  // `,"name":`
  std::vector<DebeziumValueWriter> writers_;
};

// A field's name, adjusted as Debezium does if the format is Avro.
std::string DebeziumFieldName(std::string_view name, const EncoderOptions& options);
// A schema's name: the topic, with its prefix, and then `last`, such as "Key" or "Value".
std::string DebeziumSchemaName(std::string_view topic, std::string_view last,
                               const EncoderOptions& options);
// The topic of `table`, with the prefix that the sink adds.
std::string WholeTopicOf(const TableVersion& table, const EncoderOptions& options);

}  // namespace tidemark
