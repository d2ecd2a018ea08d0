#include "base/sorter.h"

#include <algorithm>

#include "base/wire.h"

namespace tidemark {
namespace {

constexpr size_t kGrowthBytes = 64 * kKiB;
constexpr size_t kRunBytesMax = 64 * kMiB;  // A stop has to wait for the sort of one run.
constexpr size_t kRunsMergedMax = 64;

constexpr auto kComesLater = [](const auto* left, const auto* right) {
  return left->record > right->record;
};

}  // namespace

Status Sorter::Add(std::string_view record) {
  uint64_t prefix = 0;
  if (record.size() >= sizeof prefix) {
    std::memcpy(&prefix, record.data(), sizeof prefix);
  } else {
    record.copy(reinterpret_cast<char*>(&prefix), sizeof prefix);
  }
  prefix = be64toh(prefix);
  slots_.push_back(
      {prefix, static_cast<uint32_t>(records_.size()), static_cast<uint32_t>(record.size())});
  records_.Append(record);
  const size_t bytes = records_.size() + slots_.capacity() * sizeof(Slot);
  if (bytes <= memory_.bytes()) return {};
  if (bytes < kRunBytesMax && memory_.TryResize(bytes + kGrowthBytes)) return {};
  memory_.Resize(bytes + kGrowthBytes);
  return bytes < kGrowthBytes ? Status() : WriteRun();
}

Status Sorter::Finish() {
  if (runs_.empty()) {
    SortSlots();
    return {};
  }
  TM_TRY(WriteRun());
  while (runs_.size() > kRunsMergedMax) {
    TM_TRY(OpenOldestRuns());
    const uint64_t start = spool_.size();
    while (true) {
      TM_ASSIGN(const auto record, Next());
      if (!record) break;
      TM_TRY(Write(*record));
    }
    runs_.push_back({start, spool_.size()});
  }
  return OpenOldestRuns();
}

Result<std::optional<std::string_view>> Sorter::Next() {
  using Record = std::optional<std::string_view>;
  if (stop_.stop_requested()) return Stopped();
  if (next_slot_ < slots_.size()) return Record(RecordOf(slots_[next_slot_++]));
  if (current_ != nullptr) {
    TM_ASSIGN(const bool has_record, Advance(*current_));
    // Runs of input that was nearly in order hardly overlap.
    if (has_record && (heap_.empty() || current_->record <= heap_.front()->record))
      return Record(current_->record);
    if (has_record) Push(*current_);
    current_ = nullptr;
  }
  if (heap_.empty()) return Record();
  std::ranges::pop_heap(heap_, kComesLater);
  current_ = heap_.back();
  heap_.pop_back();
  return Record(current_->record);
}

void Sorter::SortSlots() {
  std::ranges::sort(slots_, [this](const Slot& left, const Slot& right) {
    return left.prefix != right.prefix ? left.prefix < right.prefix
                                       : RecordOf(left) < RecordOf(right);
  });
}

Status Sorter::WriteRun() {
  SortSlots();
  const Bytes records = std::exchange(records_, {});
  const std::vector<Slot> slots = std::exchange(slots_, {});
  const uint64_t start = spool_.size();
  for (const Slot& slot : slots) TM_TRY(Write(records.view().substr(slot.offset, slot.size)));
  runs_.push_back({start, spool_.size()});
  memory_.Resize(0);
  return {};
}

Status Sorter::Write(std::string_view record) {
  const uint32_t size = htobe32(static_cast<uint32_t>(record.size()));
  spool_.tail().Append({reinterpret_cast<const char*>(&size), sizeof size});
  return spool_.Append(record);
}

Status Sorter::OpenOldestRuns() {
  cursors_.clear();
  for (; !runs_.empty() && cursors_.size() < kRunsMergedMax; runs_.pop_front()) {
    Cursor& cursor = cursors_.emplace_back(runs_.front(), Spool::Reader(spool_));
    TM_ASSIGN(const bool has_record, Advance(cursor));
    if (has_record) Push(cursor);
  }
  memory_.Resize(cursors_.size() * Spool::kBlockBytes);
  return {};
}

Result<bool> Sorter::Advance(Cursor& cursor) {
  Run& rest = cursor.rest;
  if (rest.offset == rest.end) return false;
  TM_ASSIGN(const std::string_view header, cursor.reader.Read(rest.offset, sizeof(uint32_t)));
  const auto size = WireReader(header).Read<uint32_t>();
  TM_ASSIGN(cursor.record, cursor.reader.Read(rest.offset + sizeof size, size));
  rest.offset += sizeof size + size;
  return true;
}

void Sorter::Push(Cursor& cursor) {
  heap_.push_back(&cursor);
  std::ranges::push_heap(heap_, kComesLater);
}

}  // namespace tidemark
