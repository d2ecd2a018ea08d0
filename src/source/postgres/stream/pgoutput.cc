#include "source/postgres/stream/pgoutput.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/utf8.h"
#include "base/wire.h"

namespace tidemark::pg {
namespace {

constexpr int64_t kMicrosFrom1970To2000 = 946'684'800'000'000;

std::span<const Cell> ReadTuple(WireReader& in, std::vector<Cell>& cells) {
  cells.resize(in.Read<uint16_t>());
  for (Cell& cell : cells) {
    const char kind = in.Read<char>();
    if (kind == 't') {
      cell = Cell::Text(in.Take(in.Read<uint32_t>()));
    } else if (kind == 'n' || kind == 'u') {
      cell = kind == 'n' ? Cell{} : Cell::Unavailable();
    } else {
      in.Fail();
    }
  }
  return cells;
}

Change ReadChange(Operation operation, WireReader& in, std::vector<Cell>& old_cells,
                  std::vector<Cell>& new_cells) {
  Change change{.operation = operation, .relation_oid = in.Read<uint32_t>()};
  char part = in.Read<char>();
  if (operation != Operation::kInsert && (part == 'K' || part == 'O')) {
    change.old_is_full = part == 'O';
    change.old_cells = ReadTuple(in, old_cells);
    if (operation == Operation::kDelete) return change;
    part = in.Read<char>();
  }
  if (part != 'N' || operation == Operation::kDelete) in.Fail();
  change.new_cells = ReadTuple(in, new_cells);
  return change;
}

Relation ReadRelationMessage(WireReader& in) {
  Relation relation{.oid = in.Read<uint32_t>()};
  relation.schema = AsUtf8(in.String());
  relation.name = AsUtf8(in.String());
  relation.identity_is_full = in.Read<char>() == 'f';
  for (int count = in.Read<uint16_t>(); count > 0 && in.ok(); --count) {
    const bool in_identity = (in.Read<uint8_t>() & 1) != 0;
    relation.attributes.push_back(
        {AsUtf8(in.String()), in.Read<uint32_t>(), in.Read<int32_t>(), in_identity});
  }
  return relation;
}

Truncate ReadTruncate(WireReader& in) {
  Truncate truncate;
  auto count = in.Read<uint32_t>();
  in.Take(1);  // The flags for CASCADE and RESTART IDENTITY.
  for (; count > 0 && in.ok(); --count) truncate.relation_oids.push_back(in.Read<uint32_t>());
  return truncate;
}

LogicalMessage ReadLogicalMessage(WireReader& in) {
  const bool transactional = (in.Read<uint8_t>() & 1) != 0;
  in.Take(8);  // The message's position in the log.
  return {transactional, in.String(), in.Take(in.Read<uint32_t>())};
}

Commit ReadCommit(WireReader& in) {
  in.Take(1 + 8);  // Flags, and where the commit record starts.
  const Commit commit{{in.Read<uint64_t>()}};
  in.Take(8);  // The time, as in Begin.
  return commit;
}

}  // namespace

Result<PgoutputMessage> PgoutputDecoder::Decode(std::string_view bytes) {
  WireReader in(bytes);
  PgoutputMessage message;
  const char tag = in.Read<char>();
  switch (tag) {
    case 'I':
      message = ReadChange(Operation::kInsert, in, old_cells_, new_cells_);
      break;
    case 'U':
      message = ReadChange(Operation::kUpdate, in, old_cells_, new_cells_);
      break;
    case 'D':
      message = ReadChange(Operation::kDelete, in, old_cells_, new_cells_);
      break;
    case 'B':
      message = Begin{{in.Read<uint64_t>()}, UnixNanos(in.Read<int64_t>()), in.Read<uint32_t>()};
      break;
    case 'C':
      message = ReadCommit(in);
      break;
    case 'R':
      message = ReadRelationMessage(in);
      break;
    case 'T':
      message = ReadTruncate(in);
      break;
    case 'M':
      message = ReadLogicalMessage(in);
      break;
    case 'O':
      return Origin{};
    case 'Y':
      return TypeNotice{};
    default:
      in.Fail();
  }
  if (in.ok() && in.rest().empty()) return message;
  return Error{fmt::format("cannot read a pgoutput message of type {:#04x} and {} bytes",
                           tag & 0xFF, bytes.size()),
               "report this, with the server's version", Retry::kNever};
}

int64_t UnixNanos(int64_t postgres_micros) {
  constexpr int64_t kLatest = INT64_MAX / 1000 - kMicrosFrom1970To2000;
  return (std::clamp(postgres_micros, -kMicrosFrom1970To2000, kLatest) + kMicrosFrom1970To2000) *
         1000;
}

int64_t PostgresMicros(int64_t unix_nanos) { return unix_nanos / 1000 - kMicrosFrom1970To2000; }

}  // namespace tidemark::pg
