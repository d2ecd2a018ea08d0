#include "log/writer.h"

#include <algorithm>
#include <array>

#include "base/bytes.h"

namespace tidemark::changelog {
namespace {

constexpr size_t kBlockBytes = 256 * kKiB;
// No table has this bit of a TableFilter, so it wakes only the readers that want every record.
constexpr uint64_t kAnyRecordBit = uint64_t{1} << 63;

}  // namespace

Writer::Writer(Log& log, std::stop_token stop) : log_(log), stop_(std::move(stop)) {
  const std::optional<Place> end = log.end();
  TM_CHECK(end.has_value());
  head_ = {.offset = end->offset, .last = *end};
}

Status Writer::Begin(std::string_view bytes) {
  TM_TRY(Add(Kind::kBegin, kEveryTable, bytes, {}));
  begin_ = bytes;
  return {};
}

Status Writer::Append(uint32_t table, std::string_view first, std::string_view second) {
  TM_TRY(Add(Kind::kData, table, first, second));
  head_.tables.Add(table);
  fresh_.Add(table);
  return {};
}

Status Writer::End(const Mark& mark) {
  std::array<char, kMarkBytes> bytes{};
  WriteMark(mark, bytes.data());
  TM_TRY(Add(Kind::kEnd, kEveryTable, {bytes.data(), bytes.size()}, {}));
  begin_.clear();
  head_.last = {head_.end(), mark};
  // A block that ends between two transactions can end a segment.
  if (head_.size >= kBlockBytes * 3 / 4) Publish(true);
  return {};
}

Status Writer::Note(char subject, uint32_t id, std::string_view value) {
  TM_TRY(Add(Kind::kNote, id, {&subject, 1}, value));
  head_.has_notes = true;
  head_.tables.Add(kEveryTable);
  fresh_.Add(kEveryTable);
  return {};
}

Status Writer::WithoutWaiting(const std::function<Status()>& write) {
  may_wait_ = false;
  Status written = write();
  may_wait_ = true;
  if (log_.is_over_limit()) Publish(true);  // No transaction may use the rest of the block.
  return written;
}

Status Writer::Add(Kind kind, uint32_t table, std::string_view first, std::string_view second) {
  const size_t size = first.size() + second.size();
  if (records_ == nullptr || head_.size + kRecordHeadBytes + size > capacity_)
    TM_TRY(NextBlock(kRecordHeadBytes + size));
  CopyBytes(second, CopyBytes(first, WriteRecordHead(kind, table, size, records_ + head_.size)));
  head_.size += kRecordHeadBytes + size;
  has_fresh_ = true;
  return {};
}

Status Writer::NextBlock(size_t bytes) {
  Publish(true);
  head_ = {.offset = head_.end(), .last = head_.last};
  capacity_ = std::max(kBlockBytes, kRecordHeadBytes + begin_.size() + bytes);
  TM_ASSIGN(records_, log_.AddBlock(capacity_, head_, may_wait_, stop_));
  return begin_.empty() ? Status() : Add(Kind::kBegin, kEveryTable, begin_, {});
}

void Writer::Publish(bool seals) {
  if (records_ == nullptr || (!has_fresh_ && !seals)) return;
  std::array words = std::exchange(fresh_, {}).words();
  words.back() |= kAnyRecordBit;
  log_.Publish(head_, TableFilter(words), seals);
  has_fresh_ = false;
  if (seals) records_ = nullptr;
}

}  // namespace tidemark::changelog
