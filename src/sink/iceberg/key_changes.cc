#include "sink/iceberg/key_changes.h"

#include "base/wire.h"

namespace tidemark::iceberg {
namespace {

// A record has the table and the key, and then the order, the kind and the value.
constexpr size_t kTableBytes = sizeof(uint16_t);
constexpr size_t kOrderBytes = 5;
constexpr size_t kTailBytes = kOrderBytes + 1 + sizeof(uint64_t);

}  // namespace

Status KeyChanges::Add(uint16_t table, std::string_view key, uint64_t order, KeyChange change) {
  const size_t size = kTableBytes + key.size() + kTailBytes;
  char* const start = record_.Room(size);
  const uint16_t big_table = htobe16(table);
  std::memcpy(start, &big_table, kTableBytes);
  char* tail = CopyBytes(key, start + kTableBytes);
  const uint64_t order_and_kind = htobe64((order << 8 | static_cast<uint8_t>(change.kind)) << 16);
  std::memcpy(tail, &order_and_kind, sizeof order_and_kind);
  std::memcpy(tail + kOrderBytes + 1, &change.value, sizeof change.value);
  size_bytes_ += size;
  return sorter_.Add({start, size});
}

Result<const KeyChanges::Group*> KeyChanges::Next() {
  if (stop_.stop_requested()) return Stopped();
  if (!std::exchange(is_sorted_, true)) {
    TM_TRY(sorter_.Finish());
    TM_ASSIGN(next_, sorter_.Next());
  }
  group_.changes.clear();
  while (next_) {
    const uint16_t table = WireReader(*next_).Read<uint16_t>();
    const std::string_view key =
        next_->substr(kTableBytes, next_->size() - kTableBytes - kTailBytes);
    if (group_.changes.empty()) {
      group_.table = table;
      group_.key = key;
    } else if (table != group_.table || key != group_.key) {
      break;
    }
    const char* kind = key.data() + key.size() + kOrderBytes;
    KeyChange& change = group_.changes.emplace_back(KeyChange{static_cast<KeyChange::Kind>(*kind)});
    std::memcpy(&change.value, kind + 1, sizeof change.value);
    TM_ASSIGN(next_, sorter_.Next());
  }
  return group_.changes.empty() ? nullptr : &group_;
}

}  // namespace tidemark::iceberg
