#pragma once

#include <span>
#include <utility>

#include "encode/json/value.h"
#include "spec/encoder_options.h"

namespace tidemark {

// Writes the braces of one JSON object, and the separators between its members. `out` must outlive
// the writer.
class ObjectWriter {
 public:
  explicit ObjectWriter(Bytes& out) : out_(out) { out_.Append('{'); }

  // Starts a member, and returns the buffer that its value is to be appended to.
  Bytes& Label(std::string_view label) {
    if (!empty_) out_.Append(", ");
    empty_ = false;
    out_.Append(label);
    return out_;
  }
  void Write(const JsonMember& member, JsonValueWriter& writer, const Cell& cell) {
    writer.Write(cell, out_, member.Label(std::exchange(empty_, false)));
  }
  void Close() { out_.Append('}'); }

 private:
  Bytes& out_;
  bool empty_ = true;
};

// Writes the rows of one table version as JSON.
struct JsonPlan {
  JsonPlan(const TableVersion& version, const EncoderOptions& options);

  // Leaves out the cells that are unavailable.
  void WriteMembers(std::span<const JsonMember> members, std::span<const Cell> cells,
                    ObjectWriter& object) {
    for (const JsonMember& member : members) {
      const Cell& cell = cells[member.position];
      if (!cell.is_unavailable()) object.Write(member, writers[member.position], cell);
    }
  }

  void WriteObject(std::span<const JsonMember> members, std::span<const Cell> cells, Bytes& out) {
    ObjectWriter object(out);
    WriteMembers(members, cells, object);
    object.Close();
  }

  void WriteAfter(const Row& row, Bytes& out) {
    if (row.operation == Operation::kDelete) return out.Append("null");
    WriteObject(columns, row.cells, out);
  }

  // `plan_of` gives the plan for another version.
  static void WriteBefore(const Row& row, auto plan_of, Bytes& out) {
    if (row.before_table == nullptr) return out.Append("null");
    JsonPlan& old = plan_of(row.before_table);
    old.WriteObject(old.columns, row.before, out);
  }

  const TableVersion& table;
  std::string topic;                     // As a JSON string.
  std::vector<JsonValueWriter> writers;  // In table order.
  std::vector<JsonMember> columns;       // The columns that a message's value holds.
  std::vector<JsonMember> key_columns;
};

// Writes the names of the row's unavailable columns as an array.
void WriteUnavailable(const Row& row, Bytes& out);

// Appends a copy of bytes that `out` has already.
inline void Repeat(size_t offset, size_t size, Bytes& out) {
  out.Room(size);  // Grow first, so that the bytes do not move while they are copied.
  out.Append(out.view().substr(offset, size));
}

void WriteInteger(int64_t value, Bytes& out);

}  // namespace tidemark
