#include "source/postgres/capture/bulk_reader.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <algorithm>
#include <utility>

#include "base/contained.h"
#include "base/text.h"
#include "base/wire.h"
#include "source/postgres/admin/publication.h"
#include "source/postgres/capture/replication.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

// These sizes are in bytes of log. The server keeps one chunk's messages in a temporary file. For
// each chunk it also rereads the log from the slot's restart point, so chunks grow with that
// distance.
constexpr uint64_t kBacklogMin = 32 * kMiB;
// No row comes until its chunk is decoded, so the first chunks are smaller.
constexpr uint64_t kFirstChunk = 8 * kMiB;
constexpr uint64_t kChunkMin = 64 * kMiB;
constexpr uint64_t kChunkMax = 256 * kMiB;
constexpr uint64_t kPassedAgainMax = 2048 * kMiB;
// The slot keeps more log while the bulk reader runs, and must not reach max_slot_wal_keep_size.
constexpr uint64_t kSafeLogMin = 2048 * kMiB;
constexpr uint64_t kLogPerMessageMax = 4 * kKiB;

// Limits temporary files to 1 GB. A lower limit is kept, and the statement then needs no privilege.
constexpr const char* kBoundTemporaryFiles =
    "SELECT set_config(name, '1GB', false) FROM pg_settings "
    "WHERE name = 'temp_file_limit' AND setting::int NOT BETWEEN 0 AND 1024 * 1024";

constexpr uint64_t kPartBytes = 16 * kMiB;

constexpr size_t kCopyHeaderBytes = 19;
constexpr size_t kRowHeaderBytes = 18;  // The count of fields, the LSN, and two lengths.

bool IsCommit(std::string_view row) {
  return row.size() > kRowHeaderBytes && row[kRowHeaderBytes] == 'C';
}

Lsn LsnAt(const Rows& rows, int column) { return Lsn::Parse(rows.View(0, column)).value_or(Lsn{}); }

}  // namespace

bool BulkReader::IsDense(uint64_t messages, uint64_t log_bytes) {
  return log_bytes <= messages * kLogPerMessageMax;
}

Result<std::optional<Error>> BulkReader::FindObstacle(Connection& connection) {
  if (connection.is_pooled()) return std::optional<Error>();
  const Status bounded = connection.Execute(std::string("BEGIN; ") + kBoundTemporaryFiles);
  if (!bounded && connection.sqlstate() != kNoPrivilege) return bounded.error();
  TM_TRY(connection.Execute("ROLLBACK"));
  if (bounded) return std::optional<Error>();
  TM_ASSIGN(const Rows role, connection.Query("SELECT quote_ident(session_user)"));
  return std::optional(
      Error{"a backlog will be read more slowly, since this role cannot set temp_file_limit",
            fmt::format("ALTER ROLE {} SET temp_file_limit = '1GB';", role.View(0, 0))});
}

// A copy of a failover slot would not wait for the standbys that the slot itself waits for.
Result<bool> BulkReader::IsWorthStarting(Connection& connection, const std::string& slot,
                                         Lsn from) {
  if (connection.is_pooled()) return false;  // The copy would stay in the pool.
  TM_ASSIGN(const Rows rows,
            connection.Query(R"(
      SELECT backlog >= $3 AND $2 - restart_lsn <= least($4, 8 * backlog)
         AND coalesce(safe_wal_size >= $5, true)
         AND (SELECT current_setting('max_replication_slots')::int - count(*) >= 2
              FROM pg_replication_slots)
         AND coalesce(current_setting('synchronized_standby_slots', true), '') = ''
      FROM pg_replication_slots, (SELECT pg_current_wal_flush_lsn() - $2::pg_lsn) log(backlog)
      WHERE slot_name = $1)",
                             {slot, from.ToString(), std::to_string(kBacklogMin),
                              std::to_string(kPassedAgainMax), std::to_string(kSafeLogMin)}));
  if (rows.size() != 1 || !rows.Bool(0, 0)) return false;
  TM_ASSIGN(const auto obstacle, FindObstacle(connection));
  return !obstacle;
}

BulkReader::BulkReader(const Access& access, const SpillSpace& space, Lsn from)
    : access_(access),
      space_(space),
      slot_(fmt::format("{}_bulk_{}", access.owns_slot ? access.slot : "tidemark", RandomHex(8))),
      thread_([this, from](const std::stop_token& stop) {
        Status status = Contained([&] { return Run(from, stop); });
        const std::lock_guard lock(mutex_);
        outcome_ = std::move(status);
        changed_.notify_all();
      }) {}

Result<std::optional<BulkReader::Message>> BulkReader::Next() {
  while (current_ == nullptr || current_->offset + kRowHeaderBytes > current_->rows.size()) {
    current_.reset();
    const std::lock_guard lock(mutex_);
    if (ready_.empty()) return std::optional<Message>();
    current_ = std::move(ready_.front());
    ready_.pop_front();
    changed_.notify_all();
  }
  Part& part = *current_;
  TM_ASSIGN(const std::string_view header, part.reader.Read(part.offset, kRowHeaderBytes));
  WireReader in(header.substr(sizeof(uint16_t) + sizeof(uint32_t)));
  const Lsn lsn{in.Read<uint64_t>()};
  const auto size = in.Read<uint32_t>();
  TM_ASSIGN(const std::string_view bytes, part.reader.Read(part.offset + kRowHeaderBytes, size));
  part.offset += kRowHeaderBytes + size;
  return std::optional(Message{lsn, bytes});
}

Status BulkReader::Await(Duration timeout, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop, timeout, [&] { return !ready_.empty() || outcome_; });
  return stop.stop_requested() ? Stopped() : Status();
}

std::optional<Status> BulkReader::outcome() const {
  const std::lock_guard lock(mutex_);
  return current_ == nullptr && ready_.empty() ? outcome_ : std::nullopt;
}

Status BulkReader::Run(Lsn from, const std::stop_token& stop) {
  TM_ASSIGN(Connection connection, access_.Open(Connection::Mode::kSql, stop));
  // Have the server notice a dead client. Otherwise it would decode a whole chunk, and keep the
  // slot's copy, for a process that has died.
  TM_TRY(connection.Execute("SET client_connection_check_interval = '200ms'"));
  TM_TRY(connection.Execute(kBoundTemporaryFiles));
  TM_TRY(connection.Execute("SELECT pg_copy_logical_replication_slot($1, $2, true)",
                            {access_.slot, slot_}));
  TM_TRY(
      connection.Execute("SELECT pg_replication_slot_advance($1, $2)", {slot_, from.ToString()}));
  uint64_t size_max = kChunkMax;
  uint64_t size_min = kFirstChunk;
  for (bool is_first = true;; is_first = false, size_min = std::min(size_min * 2, kChunkMin)) {
    TM_ASSIGN(const Rows slot,
              connection.Query(
                  "SELECT restart_lsn, confirmed_flush_lsn, pg_current_wal_flush_lsn(), "
                  "(SELECT safe_wal_size < $3 FROM pg_replication_slots WHERE slot_name = $2) "
                  "FROM pg_replication_slots WHERE slot_name = $1",
                  {slot_, access_.slot, std::to_string(kSafeLogMin / 2)}));
    const Lsn start = LsnAt(slot, 1);
    if (is_first && start != from) return Error{"the slot's copy starts at another position"};
    const uint64_t passed_again = start.value - LsnAt(slot, 0).value;
    const uint64_t left = std::max(LsnAt(slot, 2), start).value - start.value;
    if (left < kBacklogMin / 2 || slot.Bool(0, 3)) return {};
    if (passed_again > kPassedAgainMax) return Error{"a long transaction would slow it down"};
    uint64_t size = std::clamp(passed_again, size_min, kChunkMax);
    size = std::min(left < size + kBacklogMin ? left : size, size_max);
    if (!space_.directory->HasSpareRoom(size)) {
      return Error{"the disk that holds the spill files is nearly full"};
    }
    TM_ASSIGN(const Chunk chunk, Fetch(connection, {start.value + size}));
    if (!IsDense(chunk.messages, size)) return {};
    // Values that the log has compressed come out many times as large.
    size_max = std::max(kChunkMax / std::max<uint64_t>(chunk.bytes / size, 1), kMiB);
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [&] { return ready_.size() < chunk.parts; })) return Stopped();
  }
}

Result<BulkReader::Chunk> BulkReader::Fetch(Connection& connection, Lsn past) {
  constexpr int kReadBytes = 16 * 1024;
  TM_ASSIGN(const std::string publications, ListPublications(connection, access_));
  const SkipWatch skips(connection);
  TM_TRY(connection.Execute(
      fmt::format("COPY (SELECT lsn, data FROM pg_logical_slot_get_binary_changes({}, '{}', NULL, "
                  "'proto_version', '1', 'messages', 'true', 'publication_names', {})) TO STDOUT "
                  "(FORMAT binary)",
                  QuoteText(slot_), past.ToString(), QuoteText(publications))));
  Chunk chunk;
  auto part = std::make_unique<Part>(space_);
  part->offset = kCopyHeaderBytes;
  for (bool starts_row = false;;) {
    Bytes& tail = part->rows.tail();
    char* const room = tail.Room(kReadBytes);
    const int size = PQgetlineAsync(connection.get(), room, kReadBytes);
    if (size < 0) break;
    if (size == 0) {
      TM_TRY(connection.Receive(100ms));
      continue;
    }
    tail.Advance(size);
    const bool is_row = std::exchange(starts_row, size < kReadBytes);
    const bool ends_part =
        is_row && part->rows.size() >= kPartBytes && IsCommit({room, static_cast<size_t>(size)});
    TM_TRY(part->rows.Settle());
    if (!ends_part) continue;
    TM_TRY(skips.Check());  // The server has decoded the whole chunk before it sends a row.
    HandOn(std::exchange(part, std::make_unique<Part>(space_)), chunk);
  }
  TM_ASSIGN(const Rows done, connection.Finish());
  TM_TRY(skips.Check());
  const auto count = ParseNumber<uint64_t>(PQcmdTuples(done.get()));
  if (!count) return connection.Lost();
  chunk.messages = *count;
  HandOn(std::move(part), chunk);
  return chunk;
}

void BulkReader::HandOn(std::unique_ptr<Part> part, Chunk& chunk) {
  chunk.bytes += part->rows.size();
  ++chunk.parts;
  const std::lock_guard lock(mutex_);
  ready_.push_back(std::move(part));
  changed_.notify_all();
}

}  // namespace tidemark::pg
