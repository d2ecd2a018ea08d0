#include "verify/digest.h"

#include <algorithm>

namespace tidemark::verify {
namespace {

using State = Field::State;

// A value that PostgreSQL stores out of line is nearly always larger than this.
constexpr size_t kLargeBytes = 128;

const Field* Find(const Digest& digest, uint32_t name) {
  const auto found = std::ranges::find(digest, name, &Field::name);
  return found == digest.end() ? nullptr : &*found;
}

bool Agree(const Field& left, const Field& right, Leniency leniency) {
  return left == right || left.state == State::kUnavailable || right.state == State::kUnavailable ||
         (leniency.large_values && (left.state == State::kLarge || right.state == State::kLarge));
}

// Returns a column of `left` whose value occurs less often in `right`, under any name.
std::optional<uint32_t> FindLostValue(const Digest& left, const Digest& right, Leniency leniency) {
  for (const Field& field : left) {
    const Field* other = Find(right, field.name);
    if (field.state == State::kNull || field.state == State::kUnavailable ||
        (other != nullptr && Agree(field, *other, leniency))) {
      continue;
    }
    const auto count = [&](const Digest& digest) {
      return std::ranges::count(digest, field.hash, &Field::hash);
    };
    const bool may_be_hidden = field.state == State::kLarge &&
                               (leniency.large_values ||
                                std::ranges::count(right, State::kUnavailable, &Field::state) != 0);
    if (count(right) < count(left) && !may_be_hidden) return field.name;
  }
  return std::nullopt;
}

}  // namespace

Field Field::Of(uint32_t name, std::optional<std::string_view> value) {
  if (!value) return {name};
  return {name, value->size() < kLargeBytes ? State::kSmall : State::kLarge,
          std::hash<std::string_view>()(*value)};
}

uint32_t Names::NumberOf(std::string_view name) {
  auto found = numbers_.find(name);
  if (found == numbers_.end()) {
    found = numbers_.emplace(name, static_cast<uint32_t>(names_.size())).first;
    names_.push_back(&found->first);
  }
  return found->second;
}

std::string StartRecord(uint32_t topic, std::string_view key) {
  std::string record;
  AppendBigEndian(topic, record);
  AppendBigEndian(static_cast<uint32_t>(key.size()), record);
  record += key;
  return record;
}

void AppendDigest(const Digest& digest, std::string& record) {
  for (const Field& field : digest) {
    AppendBigEndian(field.name << 2 | static_cast<uint32_t>(field.state), record);
    if (field.state != State::kNull) AppendBigEndian(field.hash, record);
  }
}

RecordStart TakeStart(WireReader& record) {
  return {record.Read<uint32_t>(), std::string(record.Take(record.Read<uint32_t>()))};
}

Digest TakeDigest(WireReader& record) {
  Digest digest;
  while (!record.rest().empty()) {
    const auto head = record.Read<uint32_t>();
    const auto state = static_cast<Field::State>(head & 3);
    digest.push_back({head >> 2, state, state == State::kNull ? 0 : record.Read<uint64_t>()});
  }
  return digest;
}

std::optional<uint32_t> FindDifference(const Digest& left, const Digest& right, Leniency leniency) {
  if (left == right) return std::nullopt;
  const bool has_same_columns =
      left.size() == right.size() &&
      std::ranges::all_of(left, [&](const Field& field) { return Find(right, field.name); });
  if (!has_same_columns && !leniency.other_shape) {
    const auto lost = FindLostValue(left, right, leniency);
    return lost ? lost : FindLostValue(right, left, leniency);
  }
  for (const Field& field : left) {
    const Field* other = Find(right, field.name);
    if (other != nullptr && !Agree(field, *other, leniency)) return field.name;
  }
  return std::nullopt;
}

}  // namespace tidemark::verify
