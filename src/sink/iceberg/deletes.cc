#include "sink/iceberg/deletes.h"

#include "base/checksum.h"
#include "base/dump_json.h"
#include "base/wire.h"
#include "columnar/value_writer.h"
#include "sink/iceberg/data_writer.h"

namespace tidemark::iceberg {
namespace {

constexpr std::string_view kPuffinMagic = "PFA1";
// A vector's magic, its number of 32-bit bitmaps, and the first one's high bits.
constexpr std::string_view kVectorStart("\xD1\xD3\x39\x64\1\0\0\0\0\0\0\0\0\0\0\0", 16);

Fields DeleteFields() {
  return {{.name = "file_path", .id = kDeletedPathId, .is_required = true},
          {.name = "pos",
           .kind = columnar::Kind::kLong,
           .id = kDeletedPositionId,
           .is_required = true}};
}

Status ReadVector(Table& table, const Entry& deletes, Positions& positions) {
  const Error damaged = Table::Unreadable(deletes.path, {"a deletion vector is damaged"});
  const int64_t size = deletes.vector_bytes.value_or(0);
  if (size <= 0 || size > deletes.bytes) return damaged;
  TM_ASSIGN(const std::string blob,
            table.files().Read(deletes.path, deletes.vector_offset.value_or(0), size));
  WireReader in(blob);
  std::string_view vector = in.Take(in.Read<uint32_t>());
  if (in.Read<uint32_t>() != Crc32(vector) || !in.ok()) return damaged;
  if (deletes.rows == 0) return {};
  if (!ConsumePrefix(vector, kVectorStart)) return damaged;
  try {
    positions |= Positions::readSafe(vector.data(), vector.size());
    return {};
  } catch (const std::runtime_error&) {
    return damaged;
  }
}

Entry DeletesFor(const DeletedRows& deleted, Entry entry) {
  entry.rows = static_cast<int64_t>(deleted.positions.cardinality());
  entry.content = Entry::Content::kPositionDeletes;
  entry.spec_id = deleted.file->spec_id;
  entry.shard = deleted.file->shard;
  entry.target = deleted.file->path;
  return entry;
}

// Older readers match a delete file to its data file by the bounds of its paths.
Result<Entry> WritePositions(Table& table, const DeletedRows& deleted) {
  const std::string& path = deleted.file->path;
  DataWriter writer(table, DeleteFields(), "-deletes.parquet");
  for (const uint32_t position : deleted.positions) {
    columnar::AppendString(path, writer.records());
    columnar::AppendPresent(int64_t{position}, writer.records());
    TM_TRY(writer.Added());
    if (!writer.may_write_out() && writer.memory_bytes() > kMiB) TM_TRY(writer.Shrink());
  }
  TM_ASSIGN(Entry entry, writer.Finish());
  entry.metrics.front().lower = entry.metrics.front().upper = path;
  return DeletesFor(deleted, std::move(entry));
}

// All of a commit's vectors share one Puffin file.
Result<std::vector<Entry>> WriteVectors(Table& table, std::span<DeletedRows> deleted) {
  const std::string location = table.NewLocation("data", "-deletes.puffin");
  std::string file(kPuffinMagic);
  std::vector<Entry> entries;
  Json blobs = Json::array();
  for (DeletedRows& rows : deleted) {
    rows.positions.runOptimize();
    std::string vector(kVectorStart);
    vector.resize(kVectorStart.size() + rows.positions.getSizeInBytes());
    rows.positions.write(vector.data() + kVectorStart.size());
    const int64_t offset = std::ssize(file);
    AppendBigEndian(static_cast<uint32_t>(vector.size()), file);
    file += vector;
    AppendBigEndian(Crc32(vector), file);
    const int64_t size = std::ssize(file) - offset;
    entries.push_back(DeletesFor(
        rows,
        {.path = location, .format = "PUFFIN", .vector_offset = offset, .vector_bytes = size}));
    blobs.push_back({{"type", "deletion-vector-v1"},
                     {"fields", Json::array({kDeletedPositionId})},
                     {"snapshot-id", -1},
                     {"sequence-number", -1},
                     {"offset", offset},
                     {"length", size},
                     {"properties",
                      {{"referenced-data-file", rows.file->path},
                       {"cardinality", std::to_string(entries.back().rows)}}}});
  }
  const std::string footer = DumpJson({{"blobs", std::move(blobs)}});
  const uint64_t size_and_flags = htole64(footer.size());
  file.append(kPuffinMagic).append(footer);
  file.append(reinterpret_cast<const char*>(&size_and_flags), sizeof size_and_flags)
      .append(kPuffinMagic);
  for (Entry& entry : entries) entry.bytes = std::ssize(file);
  TM_TRY(table.files().Write(location, file));
  return entries;
}

}  // namespace

Status ReadDeletes(Table& table, const Entry& deletes, const PositionsOf& positions_of) {
  if (deletes.content == Entry::Content::kEqualityDeletes) {
    return Error{"another engine has written equality deletes to " + table.name().ToString(),
                 "have it rewrite the table's files, and resume the feed"};
  }
  if (!deletes.target.empty() && positions_of(deletes.target) == nullptr) return {};
  if (deletes.vector_offset && !deletes.target.empty())
    return ReadVector(table, deletes, *positions_of(deletes.target));
  const Fields fields = DeleteFields();
  TM_ASSIGN(auto reader, table.OpenFile(deletes, fields));
  std::vector<std::string_view> values;
  std::string path;
  Positions* positions = nullptr;
  for (int64_t row = 0; row < deletes.rows; ++row) {
    const auto record = reader.Read(row);
    if (!record) return Table::Unreadable(deletes.path, record.error());
    const char* at = record->data();
    columnar::TakeRecord(fields, at, values);
    if (columnar::IsNull(values[0]) || columnar::IsNull(values[1]))
      return Table::Unreadable(deletes.path, {"it is no position delete file"});
    if (columnar::BytesOf(values[0]) != path)
      positions = positions_of(path = columnar::BytesOf(values[0]));
    const auto position = columnar::NumberOf<int64_t>(values[1]);
    if (positions != nullptr && std::in_range<uint32_t>(position))
      positions->add(static_cast<uint32_t>(position));
  }
  return {};
}

Result<std::vector<Entry>> WriteDeletes(Table& table, std::span<DeletedRows> deleted) {
  if (table.metadata().format_version >= 3 && !deleted.empty()) return WriteVectors(table, deleted);
  std::vector<Entry> entries;
  for (const DeletedRows& rows : deleted) {
    TM_ASSIGN(entries.emplace_back(), WritePositions(table, rows));
  }
  return entries;
}

}  // namespace tidemark::iceberg
