#include "log/format.h"

#include <endian.h>

#include <cstring>

namespace tidemark::changelog {
namespace {

template <typename Integer>
char* Put(Integer value, char* to) {
  const uint64_t bytes = htobe64(static_cast<uint64_t>(value) << (64 - 8 * sizeof(Integer)));
  std::memcpy(to, &bytes, sizeof(Integer));
  return to + sizeof(Integer);
}

}  // namespace

char* WriteRecordHead(Kind kind, uint32_t table, size_t size, char* to) {
  return Put(static_cast<uint32_t>(size), Put(table, Put(static_cast<uint8_t>(kind), to)));
}

std::optional<Record> TakeRecord(std::string_view& bytes) {
  WireReader in(bytes);
  const auto kind = in.Read<uint8_t>();
  const Record record{static_cast<Kind>(kind), in.Read<uint32_t>(), in.Take(in.Read<uint32_t>())};
  if (!in.ok() || record.kind > Kind::kNote ||
      (record.kind == Kind::kEnd && record.bytes.size() != kMarkBytes) ||
      (record.kind == Kind::kNote && record.bytes.empty())) {
    return std::nullopt;
  }
  bytes = in.rest();
  return record;
}

void WriteMark(const Mark& mark, char* to) {
  Put(mark.check, Put(mark.time.logical, Put(mark.time.wall_nanos, Put(mark.position, to))));
}

Mark ReadMark(WireReader& in) {
  return {in.Read<uint64_t>(), {in.Read<int64_t>(), in.Read<int32_t>()}, in.Read<int64_t>()};
}

bool ApplyNotes(std::string_view records, Notes& notes) {
  while (!records.empty()) {
    const std::optional<Record> record = TakeRecord(records);
    if (!record) return false;
    if (record->kind != Kind::kNote) continue;
    const std::pair key(record->bytes.front(), record->table);
    if (record->bytes.size() == 1) {
      notes.erase(key);
    } else {
      notes[key] = record->bytes.substr(1);
    }
  }
  return true;
}

std::string RecordsOf(const Notes& notes) {
  std::string records;
  for (const auto& [key, value] : notes) {
    std::array<char, kRecordHeadBytes> head{};
    WriteRecordHead(Kind::kNote, key.second, 1 + value.size(), head.data());
    records.append(head.data(), head.size()).append(1, key.first).append(value);
  }
  return records;
}

}  // namespace tidemark::changelog
