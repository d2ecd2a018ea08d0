#include "sink/webhook/lane.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "sink/compressor.h"

namespace tidemark::webhook {
namespace {

// The queue may have twice the room that it uses, and a request is one more copy.
size_t HeldBytes(size_t entry_bytes) { return 3 * entry_bytes + 100; }

}  // namespace

size_t Lane::Push(const Item& item, Instant now) {
  entries_.push_back(
      {bytes_.size(), item.value.size(), item.key.size(), item.packed_row.size(), item.topic, now});
  for (const std::string_view part : {item.value, item.key, item.packed_row}) bytes_.Append(part);
  waiting_value_bytes_ += item.value.size();
  return HeldBytes(entries_.back().bytes());
}

Item Lane::ItemOf(const Entry& entry) const {
  const std::string_view all = bytes_.view().substr(entry.offset, entry.bytes());
  return {all.substr(0, entry.value_size), all.substr(entry.value_size, entry.key_size),
          all.substr(entry.value_size + entry.key_size), entry.topic};
}

Instant Lane::due(bool hurries) const {
  if (is_sending_ || first_ == entries_.size()) return Instant::max();
  const bool is_ready = hurries || count_ > 0 || entries_[first_].topic == nullptr ||
                        entries_.size() - first_ >= config_.messages_max ||
                        waiting_value_bytes_ >= config_.bytes_max;
  return is_ready ? not_before_ : std::max(not_before_, entries_[first_].pushed + config_.linger);
}

size_t Lane::CountBatch() const {
  const size_t most = std::min({config_.messages_max, count_max_, entries_.size() - first_});
  if (entries_[first_].topic == nullptr) return 1;
  size_t count = 1;
  for (size_t bytes = entries_[first_].value_size; count < most; ++count) {
    const Entry& next = entries_[first_ + count];
    bytes += next.value_size;
    if (next.topic == nullptr || bytes > config_.bytes_max) break;
  }
  return count;
}

void Lane::WriteBody(Bytes& out) const {
  if (first().topic == nullptr) return out.Append(first().value);
  std::string_view separator = R"({"payload":[)";
  for (size_t index = first_; index < first_ + count_; ++index) {
    if (!config_.is_csv) out.Append(std::exchange(separator, ","));
    out.Append(ItemOf(entries_[index]).value);
    if (config_.is_csv) out.Append('\n');
  }
  if (!config_.is_csv) out.Append(fmt::format(R"(],"length":{}}})", count_));
}

std::string_view Lane::Begin() {
  is_sending_ = true;
  if (count_ > 0) return body_.view();
  count_ = CountBatch();
  body_.Clear();
  WriteBody(body_);
  if (const auto compressor = MakeCompressor(config_.compression)) {
    Bytes compressed;
    compressor->Compress(body_.view(), true, compressed);
    body_ = std::move(compressed);
  }
  return body_.view();
}

size_t Lane::Finish() {
  // Batches grow back slowly after Halve, since the receiver may have refused them for their size.
  if (count_ == count_max_) count_max_ += count_max_ / 8 + 1;
  size_t held = 0;
  for (; count_ > 0; --count_, ++first_) {
    held += HeldBytes(entries_[first_].bytes());
    waiting_value_bytes_ -= entries_[first_].value_size;
  }
  is_sending_ = false;
  failures_ = 0;
  body_ = {};
  Compact();
  return held;
}

void Lane::Compact() {
  const size_t dropped = first_ == entries_.size() ? bytes_.size() : entries_[first_].offset;
  if (dropped < bytes_.size() / 2) return;
  Bytes kept;
  kept.Append(bytes_.view().substr(dropped));
  bytes_ = std::move(kept);
  entries_ = std::vector(entries_.begin() + std::exchange(first_, 0), entries_.end());
  for (Entry& entry : entries_) entry.offset -= dropped;
}

uint64_t Lane::Postpone(Instant until) {
  is_sending_ = false;
  not_before_ = until;
  return ++failures_;
}

Instant Lane::NoteRefusal(Instant now) {
  for (Entry& entry : std::span(entries_).subspan(first_, count_)) {
    entry.refused = std::min(entry.refused, now);
  }
  return entries_[first_].refused;
}

void Lane::Halve() {
  count_max_ = (std::exchange(count_, 0) + 1) / 2;
  is_sending_ = false;
}

}  // namespace tidemark::webhook
