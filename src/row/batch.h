#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "row/row.h"

namespace tidemark {

// Appends a copy of `row` in packed form. `row` must not point into `out`.
void AppendPacked(const Row& row, Bytes& out);
// The size of a packed row, from its first kPackedSizeBytes.
inline constexpr size_t kPackedSizeBytes = sizeof(size_t);
size_t PackedSizeOf(std::string_view start);

// Each of these reads one field of a packed row, without unpacking the cells.
const TableVersion* PackedTableOf(std::string_view packed);
Operation PackedOperationOf(std::string_view packed);

// Owns copies of rows, packed one after another in a single allocation. The rows still point to
// their table versions, which must outlive the batch. For one thread at a time.
class RowBatch {
 public:
  RowBatch() = default;
  explicit RowBatch(Bytes packed) : bytes_(std::move(packed)) {}

  // Copies `row`, which must not point into this batch.
  void Append(const Row& row) { tidemark::AppendPacked(row, bytes_); }
  // Copies a row as PackedAt returned it.
  void AppendPacked(std::string_view packed) { bytes_.Append(packed); }
  // The row that was appended when size_bytes() was `offset`. The next row starts where this one
  // ends.
  std::string_view PackedAt(size_t offset) const;

  std::string_view packed() const { return bytes_.view(); }
  void Reserve(size_t bytes) { bytes_.Room(bytes); }
  void Clear() { bytes_.Clear(); }
  bool empty() const { return bytes_.empty(); }
  size_t size_bytes() const { return bytes_.size(); }
  size_t capacity_bytes() const { return bytes_.capacity(); }

 private:
  Bytes bytes_;
};

// Turns packed rows back into Row views. The reader allocates only when a row is wider than any
// before. For one thread at a time.
class RowReader {
 public:
  // The row is valid until the next call, and while the packed bytes are unchanged.
  const Row& Unpack(std::string_view packed);

  // Unpacks the row at `offset`, and advances `offset` to the next row. Returns null at the end.
  const Row* Next(const RowBatch& batch, size_t& offset);

 private:
  Row row_;
  std::vector<Cell> cells_;
};

}  // namespace tidemark
