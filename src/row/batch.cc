#include "row/batch.h"

#include <cstdint>
#include <cstring>

namespace tidemark {
namespace {

// A packed row is this header, then the cells of `cells`, `before` and `other_key`, and then
// `written` and `place` unless they are zero. A cell is a 32-bit length and that many bytes, or
// else kNullMark or kUnavailableMark alone. A value is below 1 GB, so no length looks like a mark.
struct Header {
  size_t size;
  const TableVersion* table;
  const TableVersion* before_table;
  int64_t wall_nanos;
  int32_t logical;
  Operation operation;
  bool has_other_key : 1;
  bool has_written : 1;
  bool has_place : 1;
  bool awaits_scan : 1;
  bool only_replaces : 1;
  bool is_followed : 1;
  bool is_in_sink : 1;
  bool has_cells : 1;
};

constexpr uint32_t kNullMark = UINT32_MAX;
constexpr uint32_t kUnavailableMark = UINT32_MAX - 1;

Header HeaderOf(std::string_view packed) {
  Header header{};
  std::memcpy(&header, packed.data(), sizeof header);
  return header;
}

size_t PackedSize(std::span<const Cell> cells) {
  size_t size = cells.size() * sizeof(uint32_t);
  for (const Cell& cell : cells) size += cell.text.size();
  return size;
}

char* Pack(std::span<const Cell> cells, char* out) {
  for (const Cell& cell : cells) {
    auto length = static_cast<uint32_t>(cell.text.size());
    if (cell.state != Cell::State::kText) length = cell.is_null() ? kNullMark : kUnavailableMark;
    std::memcpy(out, &length, sizeof length);
    out += sizeof length;
    out = CopyBytes(cell.text, out);
  }
  return out;
}

}  // namespace

void AppendPacked(const Row& row, Bytes& out) {
  const size_t written_size = row.written.is_zero() ? 0 : sizeof row.written;
  const size_t place_size = row.place == LogPlace() ? 0 : sizeof row.place;
  const Header header{sizeof(Header) + PackedSize(row.cells) + PackedSize(row.before) +
                          PackedSize(row.other_key) + written_size + place_size,
                      row.table,
                      row.before_table,
                      row.timestamp.wall_nanos,
                      row.timestamp.logical,
                      row.operation,
                      !row.other_key.empty(),
                      written_size != 0,
                      place_size != 0,
                      row.awaits_scan,
                      row.only_replaces,
                      row.is_followed,
                      row.is_in_sink,
                      !row.cells.empty()};
  char* next = out.Room(header.size);
  std::memcpy(next, &header, sizeof header);
  next = Pack(row.other_key, Pack(row.before, Pack(row.cells, next + sizeof header)));
  if (written_size != 0) std::memcpy(next, &row.written, sizeof row.written);
  if (place_size != 0) std::memcpy(next + written_size, &row.place, sizeof row.place);
  out.Advance(header.size);
}

size_t PackedSizeOf(std::string_view start) {
  static_assert(offsetof(Header, size) == 0);
  size_t size = 0;
  std::memcpy(&size, start.data(), sizeof size);
  return size;
}

const TableVersion* PackedTableOf(std::string_view packed) { return HeaderOf(packed).table; }

Operation PackedOperationOf(std::string_view packed) { return HeaderOf(packed).operation; }

std::string_view RowBatch::PackedAt(size_t offset) const {
  const std::string_view rest = packed().substr(offset);
  return rest.substr(0, PackedSizeOf(rest));
}

const Row& RowReader::Unpack(std::string_view packed) {
  const Header header = HeaderOf(packed);
  size_t width = header.table->columns.size();
  size_t before_width = header.before_table == nullptr ? 0 : header.before_table->columns.size();
  if (IsNotice(header.operation)) {
    width = header.has_cells ? PartitionCells().size() : 0;
    before_width = 0;
  }
  const size_t count = width + before_width + (header.has_other_key ? header.table->key.size() : 0);
  if (cells_.size() < count) cells_.resize(count);
  const std::span cells(cells_.data(), count);

  const char* in = packed.data() + sizeof header;
  for (Cell& cell : cells) {
    uint32_t length = 0;
    std::memcpy(&length, in, sizeof length);
    in += sizeof length;
    if (length < kUnavailableMark) {
      cell = Cell::Text({in, length});
      in += length;
    } else {
      cell = length == kNullMark ? Cell{} : Cell::Unavailable();
    }
  }
  row_ = {.operation = header.operation,
          .timestamp = {header.wall_nanos, header.logical},
          .table = header.table,
          .cells = cells.first(width),
          .before_table = header.before_table,
          .before = cells.subspan(width, before_width),
          .other_key = cells.subspan(width + before_width),
          .awaits_scan = header.awaits_scan,
          .only_replaces = header.only_replaces,
          .is_followed = header.is_followed,
          .is_in_sink = header.is_in_sink};
  if (header.has_written) std::memcpy(&row_.written, in, sizeof row_.written);
  if (header.has_place) {
    std::memcpy(&row_.place, packed.data() + packed.size() - sizeof row_.place, sizeof row_.place);
  }
  return row_;
}

const Row* RowReader::Next(const RowBatch& batch, size_t& offset) {
  if (offset == batch.size_bytes()) return nullptr;
  const std::string_view packed = batch.PackedAt(offset);
  offset += packed.size();
  return &Unpack(packed);
}

}  // namespace tidemark
