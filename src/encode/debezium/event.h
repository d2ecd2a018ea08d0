#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "encode/connect/writer.h"
#include "encode/formats.h"

namespace tidemark {

inline std::string_view DebeziumOperation(Operation operation) {
  return std::string_view("rcudtt").substr(static_cast<size_t>(operation), 1);
}

// What Debezium says about a change beside its rows: its source, its transaction, its operation and
// its times. For one thread.
class DebeziumEvent {
 public:
  // `options` must outlive the event.
  explicit DebeziumEvent(const EncoderOptions& options);

  // The field as the envelope has it.
  static ConnectSchema SchemaOf(EventField field);
  ConnectSchema SourceSchema() const;
  static ConnectSchema TransactionSchema();

  // From now on the fields describe `row`. `table` gives the table's name and the topic.
  void Begin(const Row& row, const TableVersion& table) {
    row_ = &row;
    table_ = &table;
  }
  // Sets the time of processing, for the rows that follow.
  void ReadClock() { now_nanos_ = Timestamp::Now().wall_nanos; }
  int64_t now_nanos() const { return now_nanos_; }
  // Whether the source has members that Debezium lacks.
  bool has_extras() const { return source_.back() != EventField::kXmin; }

  // Writes the field as a member of a struct, as the envelope has it.
  void WriteMember(EventField field, ConnectWriter& out);
  void WriteValue(EventField field, const ConnectSchema& schema, ConnectWriter& out);
  // Empty for a null. The text is valid until the next call.
  std::string_view TextOf(EventField field);
  void WriteSource(ConnectWriter& out);
  void WriteTransaction(ConnectWriter& out);

 private:
  struct Value {
    bool is_null = false;
    int64_t number = 0;
    std::string_view text;
  };

  Value ValueOf(EventField field);
  std::string_view Sequence();

  const EncoderOptions& options_;
  std::vector<EventField> source_;
  std::array<ConnectSchema, kEventFieldPaths.size()> schemas_;
  std::array<std::string, kEventFieldPaths.size()> labels_;
  const Row* row_ = nullptr;
  const TableVersion* table_ = nullptr;
  int64_t now_nanos_ = 0;
  TimestampText timestamp_;
  Bytes text_;
};

}  // namespace tidemark
