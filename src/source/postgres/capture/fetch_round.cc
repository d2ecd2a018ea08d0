#include "source/postgres/capture/fetch_round.h"

#include <algorithm>

#include "base/units.h"
#include "base/wait.h"
#include "row/spooled_row.h"
#include "source/postgres/catalog/sessions.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

constexpr size_t kRoundKeysMax = 256;
// A round's rows may take this much, times the number of changes that each of them serves.
constexpr uint64_t kRoundBytes = 8 * kMiB;
constexpr uint64_t kRoundBytesMax = 256 * kMiB;

}  // namespace

void FetchRound::Clear() {
  tables_.clear();
  changes_ = keys_ = 0;
  row_reader_.reset();
  rows_.Clear();
}

bool FetchRound::Add(const Row& change) {
  JoinKey(*change.table, change.cells, key_);
  const auto known = tables_.find(change.table);
  const bool is_new = known == tables_.end() || !known->second.entries.contains(key_);
  if (is_new && keys_ >= keys_max_) return false;
  TableKeys& table = tables_[change.table];
  if (is_new) {
    table.entries[table.keys.emplace_back(key_)];
    ++keys_;
  }
  const auto xid = static_cast<uint32_t>(change.place.xid);
  if (table.xids.empty() || table.xids.back() != xid) table.xids.push_back(xid);
  ++changes_;
  return true;
}

Status FetchRound::Fetch() {
  std::erase_if(resting_until_, [](const auto& rest) { return MonotonicNow() >= rest.second; });
  size_t settled = 0;
  for (auto& [table, wanted] : tables_) {
    if (!resting_until_.contains(table->table_id)) TM_TRY(FetchTable(*table, wanted));
    const bool has_failed = resting_until_.contains(table->table_id);
    for (auto& [key, entry] : wanted.entries) {
      if (has_failed && entry.state == Entry::State::kWanted) entry.state = Entry::State::kUnread;
      settled += entry.state == Entry::State::kWanted ? 0 : 1;
    }
  }
  keys_max_ = settled < keys_ ? settled : std::min(keys_max_ * 2, kRoundKeysMax);
  row_reader_.emplace(rows_);
  return {};
}

// A failure is left for the later read of the owed keys to report.
Status FetchRound::FetchTable(const TableVersion& table, TableKeys& wanted) {
  // DDL may have outdated the reader's names for the first try.
  for (int tries = 0; tries < 2; ++tries) {
    TM_TRY(AwaitVisible(wanted));
    auto key = wanted.keys.begin();
    const auto read = reader_.Read(table, wanted.keys, [&](const KeyedRow& row) {
      return Keep(table, row, wanted.entries.at(*key++));
    });
    if (!read && (read.error().stopped() || connection_.sqlstate().empty())) return read.error();
    TM_TRY(connection_.Execute("ROLLBACK"));
    if (read && *read) return {};
    if (!read) break;
  }
  resting_until_[table.table_id] = MonotonicNow() + 1s;
  return {};
}

// Begins the transaction. The stream can show a commit before queries see it, and for long if a
// synchronous standby is away.
Status FetchRound::AwaitVisible(TableKeys& wanted) {
  const Instant deadline = MonotonicNow() + 100ms;
  for (std::string before = "BEGIN; SET LOCAL lock_timeout = '100ms';";; before.clear()) {
    TM_ASSIGN(wanted.snapshot, ReadSnapshot(connection_, before));
    const auto is_seen = [&](uint32_t xid) { return wanted.snapshot.Sees(xid); };
    const Instant now = MonotonicNow();
    if (now >= deadline) waits_again_at_ = now + 1s;
    if (now < waits_again_at_ || std::ranges::all_of(wanted.xids, is_seen)) return {};
    TM_TRY(Sleep(1ms, connection_.stop()));
  }
}

// Returns whether there is room for more. The spool keeps a row in memory if it cannot write it.
bool FetchRound::Keep(const TableVersion& table, const KeyedRow& row, Entry& entry) {
  entry = {row.cells.empty() ? Entry::State::kMissing : Entry::State::kFound, rows_.size(),
           row.xmin, row.leaf};
  if (row.cells.empty()) return true;
  AppendPacked({.table = &table, .cells = row.cells}, rows_.tail());
  return rows_.Settle() && rows_.size() < std::min(kRoundBytes * changes_ / keys_, kRoundBytesMax);
}

Result<std::optional<FetchRound::Fetched>> FetchRound::Find(const Row& change) {
  const auto table = tables_.find(change.table);
  if (table == tables_.end()) return std::nullopt;
  JoinKey(*change.table, change.cells, key_);
  const auto found = table->second.entries.find(key_);
  if (found == table->second.entries.end() || found->second.state == Entry::State::kWanted)
    return std::nullopt;
  const Entry& entry = found->second;
  Fetched fetched{entry.state != Entry::State::kUnread,
                  {{}, entry.xmin, entry.leaf},
                  table->second.snapshot.Sees(static_cast<uint32_t>(change.place.xid))};
  if (entry.state != Entry::State::kFound) return fetched;
  TM_ASSIGN(const std::string_view packed, ReadSpooledRow(*row_reader_, entry.offset));
  fetched.row.cells = unpacker_.Unpack(packed).cells;
  return fetched;
}

}  // namespace tidemark::pg
