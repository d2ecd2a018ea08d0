#include "source/postgres/capture/slot_copy.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <utility>

#include "base/text.h"
#include "base/wire.h"
#include "source/postgres/admin/publication.h"
#include "source/postgres/capture/replication.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

// The two default workers together get 1GB of temporary files. If the session already has a lower
// limit, the statement keeps that, and needs no privilege.
constexpr const char* kBoundTemporaryFiles =
    "SELECT set_config(name, '512MB', false) FROM pg_settings "
    "WHERE name = 'temp_file_limit' AND setting::int NOT BETWEEN 0 AND 512 * 1024";
constexpr std::string_view kFreeSlots =
    "(SELECT current_setting('max_replication_slots')::int - count(*) FROM pg_replication_slots)";

constexpr size_t kCopyHeaderBytes = 19;

Lsn LsnAt(const Rows& rows, int column) { return Lsn::Parse(rows.View(0, column)).value_or(Lsn{}); }

}  // namespace

Result<BulkPart::Message> BulkPart::Next() {
  TM_ASSIGN(const std::string_view header, reader_.Read(offset_, kRowHeaderBytes));
  WireReader in(header.substr(sizeof(uint16_t) + sizeof(uint32_t)));
  const Lsn lsn{in.Read<uint64_t>()};
  const auto size = in.Read<uint32_t>();
  TM_ASSIGN(const std::string_view bytes, reader_.Read(offset_ + kRowHeaderBytes, size));
  offset_ += kRowHeaderBytes + size;
  return Message{lsn, bytes};
}

Result<std::optional<Error>> SlotCopy::FindObstacle(Connection& connection) {
  if (connection.is_pooled()) return std::optional<Error>();
  const Status bounded = connection.Execute(std::string("BEGIN; ") + kBoundTemporaryFiles);
  if (!bounded && connection.sqlstate() != kNoPrivilege) return bounded.error();
  TM_TRY(connection.Execute("ROLLBACK"));
  if (bounded) return std::optional<Error>();
  TM_ASSIGN(const Rows role, connection.Query("SELECT quote_ident(session_user)"));
  return std::optional(
      Error{"a backlog will be read more slowly, since this role cannot set temp_file_limit",
            fmt::format("ALTER ROLE {} SET temp_file_limit = '512MB';", role.View(0, 0))});
}

SlotCopy::SlotCopy(const Access& access, Connection connection)
    : access_(access),
      connection_(std::move(connection)),
      slot_(fmt::format("{}_bulk_{}", access.owns_slot ? access.slot : "tidemark", RandomHex(8))) {}

Result<SlotCopy> SlotCopy::Make(const Access& access, Lsn from, bool is_first,
                                const std::stop_token& stop) {
  TM_ASSIGN(Connection opened, access.Open(Connection::Mode::kSql, stop));
  SlotCopy copy(access, std::move(opened));
  Connection& connection = copy.connection_;
  if (!is_first) {
    TM_ASSIGN(const std::optional<int64_t> spare, CountSpareSessions(connection));
    if (spare && *spare < Pool::kSpareSessions) return Error{"the server has few connections left"};
  }
  // Have the server notice a dead client. Otherwise it would decode a whole chunk, and keep the
  // copy, for a process that has died.
  TM_TRY(connection.Execute(std::string("SET client_connection_check_interval = '200ms'; ") +
                            kBoundTemporaryFiles));
  // The second count sees a slot that someone else has taken at the same time.
  TM_ASSIGN(const Rows is_made, connection.Query(fmt::format(
                                    "SELECT pg_copy_logical_replication_slot({1}, {2}, true) "
                                    "WHERE {0} >= 2; SELECT {0} >= 1, confirmed_flush_lsn FROM "
                                    "pg_replication_slots WHERE slot_name = {2}",
                                    kFreeSlots, QuoteText(access.slot), QuoteText(copy.slot_))));
  if (is_made.size() == 0 || !is_made.Bool(0, 0)) return Error{"the server has no slot to spare"};
  if (LsnAt(is_made, 1) > from) return Error{"the slot's copy starts at another position"};
  return copy;
}

Result<SlotCopy::Place> SlotCopy::ReadPlace() {
  TM_ASSIGN(const Rows slot,
            connection_.Query(
                "SELECT restart_lsn, confirmed_flush_lsn, pg_current_wal_flush_lsn(), "
                "(SELECT safe_wal_size < $3 FROM pg_replication_slots WHERE slot_name = $2) "
                "FROM pg_replication_slots WHERE slot_name = $1",
                {slot_, access_.slot, std::to_string(kSafeLogMin / 2)}));
  return Place{LsnAt(slot, 0), LsnAt(slot, 1), LsnAt(slot, 2), !slot.Bool(0, 3)};
}

Status SlotCopy::Advance(Lsn to) {
  TM_ASSIGN(const Rows moved,
            connection_.Query("SELECT end_lsn FROM pg_replication_slot_advance($1, $2)",
                              {slot_, to.ToString()}));
  if (LsnAt(moved, 0) != to) return Error{"the slot's copy stands at another position"};
  return {};
}

Result<uint64_t> SlotCopy::Read(Lsn past, Output& output) {
  constexpr int kReadBytes = 16 * 1024;
  TM_ASSIGN(const std::string publications, ListPublications(connection_, access_));
  const SkipWatch skips(connection_);
  TM_TRY(connection_.Execute(
      fmt::format("COPY (SELECT lsn, data FROM pg_logical_slot_get_binary_changes({}, '{}', NULL, "
                  "'proto_version', '1', 'messages', 'true', 'publication_names', {})) TO STDOUT "
                  "(FORMAT binary)",
                  QuoteText(slot_), past.ToString(), QuoteText(publications))));
  auto part = std::make_unique<BulkPart>(output.space);
  part->offset_ = kCopyHeaderBytes;
  for (bool starts_row = false;;) {
    Bytes& tail = part->rows_.tail();
    char* const room = tail.Room(kReadBytes);
    const int size = PQgetlineAsync(connection_.get(), room, kReadBytes);
    if (size < 0) break;
    if (size == 0) {
      TM_TRY(connection_.Receive(100ms));
      continue;
    }
    tail.Advance(size);
    const bool is_commit = std::exchange(starts_row, size < kReadBytes) &&
                           std::cmp_greater(size, BulkPart::kRowHeaderBytes) &&
                           room[BulkPart::kRowHeaderBytes] == 'C';
    TM_TRY(part->rows_.Settle());
    if (!is_commit || part->size() < output.part_bytes) continue;
    TM_TRY(skips.Check());  // The server has decoded the whole chunk before it sends a row.
    TM_TRY(output.take(std::exchange(part, std::make_unique<BulkPart>(output.space))));
  }
  TM_ASSIGN(const Rows done, connection_.Finish());
  TM_TRY(skips.Check());
  const auto count = ParseNumber<uint64_t>(PQcmdTuples(done.get()));
  if (!count) return connection_.Lost();
  TM_TRY(output.take(std::move(part)));
  return *count;
}

}  // namespace tidemark::pg
