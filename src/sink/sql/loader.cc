#include "sink/sql/loader.h"

#include <utility>

#include "base/log.h"
#include "sink/sql/applier.h"
#include "sink/sql/target.h"

namespace tidemark::mirror {
namespace {

// Less than a socket holds, so that no lane keeps the others waiting.
constexpr size_t kTurnBytes = 128 * kKiB;

}  // namespace

void Loader::Add(const TableVersion& table, std::string copy, std::vector<size_t> written,
                 std::string key) {
  tables_[table.table_id] = {std::move(copy), std::move(written), std::move(key)};
}

Result<Loader::Lane*> Loader::NextLane(const std::stop_token& stop) {
  if (turn_ == lanes_.size() && lanes_.size() < lanes_max_) {
    Result<pg::Connection> connection = target::Connect(uri_, stop);
    if (!connection && (lanes_.empty() || connection.error().stopped())) return connection.error();
    if (connection) {
      TM_TRY(connection->Set({"session_replication_role = replica", "synchronous_commit = off"}));
      lanes_.push_back({*std::move(connection)});
    } else {
      lanes_max_ = lanes_.size();
    }
  }
  turn_ %= lanes_.size();
  Lane& lane = lanes_[turn_++];
  lane.connection.set_stop(stop);
  return &lane;
}

Result<size_t> Loader::Take(Rows rows, const std::stop_token& stop) {
  size_t taken = 0;
  while (taken < rows.size()) {
    const TableVersion* version = PackedTableOf(rows[taken]);
    const auto table = tables_.find(version->table_id);
    size_t past = taken;
    for (size_t bytes = 0; table != tables_.end() && past < rows.size() && bytes < kTurnBytes;
         ++past) {
      if (PackedTableOf(rows[past]) != version || PackedOperationOf(rows[past]) != Operation::kScan)
        break;
      const Timestamp timestamp = reader_.Unpack(rows[past]).timestamp;
      if (snapshot_.is_zero()) snapshot_ = timestamp;
      if (timestamp != snapshot_) break;
      bytes += rows[past].size();
    }
    if (past == taken) break;
    TM_ASSIGN(Lane* const lane, NextLane(stop));
    TM_TRY(Send(*lane, table->second, rows.subspan(taken, past - taken)));
    taken = past;
  }
  return taken;
}

Status Loader::Send(Lane& lane, const Table& table, Rows rows) {
  if (lane.copying != &table) {
    TM_TRY(EndCopy(lane));
    TM_TRY(lane.connection.Execute((lane.connection.is_in_transaction() ? "" : "BEGIN; ") +
                                   table.copy));
    lane.copying = &table;
  }
  text_.Clear();
  for (const std::string_view packed : rows)
    AppendCopyLine(reader_.Unpack(packed), table.written, text_);
  return lane.connection.PutCopy(text_.view());
}

Status Loader::EndCopy(Lane& lane) {
  if (std::exchange(lane.copying, nullptr) == nullptr) return {};
  Status ended = lane.connection.EndCopy();
  if (ended || !target::IsRowError(lane.connection)) return ended;
  LogInfo("the scan goes on over one connection, since the target has refused a row");
  return Error{"the target has refused a row", "", Retry::kWithBackoff, ErrorKind::kRecycle};
}

// The lanes' commits are not synced. The checkpoint's commit follows, and makes them durable too.
Status Loader::Commit(const std::stop_token& stop) {
  for (Lane& lane : lanes_) {
    lane.connection.set_stop(stop);
    TM_TRY(EndCopy(lane));
  }
  for (Lane& lane : lanes_) {
    if (!lane.connection.is_in_transaction()) continue;
    TM_ASSIGN(const pg::Rows owned, lane.connection.Query(fence_));
    if (owned.size() == 0)
      return Error{"another process has taken over the feed", "", Retry::kWithBackoff};
    TM_TRY(lane.connection.Execute("COMMIT"));
  }
  return {};
}

Status Loader::Finish(const std::stop_token& stop) {
  TM_TRY(Commit(stop));
  const std::map<uint32_t, Table> tables = std::exchange(tables_, {});
  std::vector<bool> is_building(lanes_max_);
  for (const auto& [id, table] : tables) {
    TM_ASSIGN(Lane* const lane, NextLane(stop));
    if (is_building[turn_ - 1]) TM_TRY(lane->connection.Finish());
    TM_TRY(lane->connection.Send(table.key));
    is_building[turn_ - 1] = true;
  }
  for (size_t index = 0; index < lanes_.size(); ++index) {
    if (is_building[index]) TM_TRY(lanes_[index].connection.Finish());
  }
  lanes_.clear();
  return {};
}

}  // namespace tidemark::mirror
