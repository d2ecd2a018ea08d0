#include "source/postgres/change_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include <utility>
#include "base/text.h"
#include "source/postgres/heartbeat.h"

namespace tidemark::pg {
namespace {

// Puts a tuple into the table version's column order.
std::span<const Cell> Arrange(std::span<const Cell> tuple, const Binding& binding,
                              std::vector<Cell>& arranged) {
  if (binding.places.empty() || tuple.empty()) return tuple;
  arranged.clear();
  for (const size_t place : binding.places) arranged.push_back(tuple[place]);
  return arranged;
}

// An old tuple that is not full has nulls for all but the key. They mean "not sent".
std::span<const Cell> KeyAlone(std::span<const Cell> tuple, const Binding& binding,
                               std::vector<Cell>& arranged) {
  arranged.assign(tuple.size(), Cell::Unavailable());
  for (const size_t position : binding.table->key) {
    arranged[position] = tuple[binding.places.empty() ? position : binding.places[position]];
  }
  return arranged;
}

// Whether a message moves the clock. This counts other tables and other feeds' heartbeats too, so
// that a timestamp depends on nothing but the stream.
bool Ticks(const PgoutputMessage& message) {
  if (const auto* logical = std::get_if<LogicalMessage>(&message)) {
    return logical->transactional && logical->prefix == kHeartbeatPrefix;
  }
  return std::holds_alternative<Change>(message) || std::holds_alternative<Truncate>(message);
}

}  // namespace

ChangeReader::ChangeReader(const Config& config, Position from, ReplicationStream& stream,
                           TableSet& tables, CatalogWatch& watch, Connection& catalog,
                           EventWriter& out)
    : config_(config),
      stream_(stream),
      tables_(tables),
      watch_(watch),
      out_(out),
      stop_(catalog.stop()),
      clock_(from.clock),
      merger_(config.transaction_space, config.options.wants_before(),
              config.options.sink != SinkClass::kMirror),
      position_(from),
      fetcher_(catalog) {}

Result<ChangeReader::Outcome> ChangeReader::ReadTransaction(std::optional<Lsn> limit) {
  heartbeat_.clear();
  while (true) {
    TM_ASSIGN(const std::string_view bytes, NextMessage());
    TM_ASSIGN(PgoutputMessage message, decoder_.Decode(bytes));
    if (Ticks(message)) {
      const Timestamp timestamp = clock_.Tick();
      if (config_.options.end_time && timestamp >= *config_.options.end_time) {
        return Outcome::kAtEnd;
      }
      if (const auto* change = std::get_if<Change>(&message)) {
        TM_TRY(OnChange(*change, timestamp));
      } else if (const auto* truncate = std::get_if<Truncate>(&message)) {
        TM_TRY(OnTruncate(*truncate));
      } else {
        heartbeat_ = std::get<LogicalMessage>(message).content;
      }
    } else if (const auto* begin = std::get_if<Begin>(&message)) {
      // The server starts at the first commit that is not before the position we gave it.
      TM_CHECK(begin->commit_lsn >= position_.lsn);
      open_ = *begin;
      clock_.Begin(begin->commit_nanos);
      stream_.NoteCommitTime(begin->commit_nanos);
      if (limit && begin->commit_lsn >= *limit) return Outcome::kAtLimit;
    } else if (const auto* commit = std::get_if<Commit>(&message)) {
      TM_TRY(OnCommit(*commit));
      return Outcome::kCommitted;
    } else if (auto* relation = std::get_if<Relation>(&message)) {
      TM_TRY(watch_.NoteRelation(*relation, open_.xid));
      tables_.Announce(std::move(*relation));
    } else if (std::holds_alternative<Origin>(message)) {
      clock_.IgnoreCommitTime();
    }
  }
}

Result<std::string_view> ChangeReader::NextMessage() {
  while (true) {
    TM_ASSIGN(const auto bytes, stream_.Next());
    if (bytes) return *bytes;
    TM_TRY(Flush());
    TM_TRY(stream_.Await(std::chrono::milliseconds(500)));
  }
}

Status ChangeReader::OnChange(const Change& change, Timestamp timestamp) {
  TM_ASSIGN(const Binding* binding, tables_.BindingFor(change.relation_oid));
  const TableVersion* table = binding->table;
  if (table == nullptr) return {};
  for (const std::span<const Cell> tuple : {change.old_cells, change.new_cells}) {
    TM_CHECK(tuple.empty() || tuple.size() == table->columns.size());
  }
  if (config_.options.diff && change.operation != Operation::kInsert && !change.old_is_full) {
    return Unfollowable(
        fmt::format("{} no longer logs the old rows that diff needs", table->topic));
  }
  LogPlace place;
  if (config_.options.envelope == Envelope::kDebezium) {
    place = {stream_.message_lsn().value, position_.lsn.value, open_.xid};
  }
  return merger_.Add({.operation = change.operation,
                      .timestamp = timestamp,
                      .table = table,
                      .cells = Arrange(change.new_cells, *binding, new_cells_),
                      .before_table = change.old_cells.empty() ? nullptr : table,
                      .before = change.old_is_full || change.old_cells.empty()
                                    ? Arrange(change.old_cells, *binding, old_cells_)
                                    : KeyAlone(change.old_cells, *binding, old_cells_),
                      .place = place,
                      .awaits_scan = binding->awaits_scan});
}

Status ChangeReader::OnTruncate(const Truncate& truncate) const {
  for (const Oid relation : truncate.relation_oids) {
    if (const WatchedTable* table = tables_.FindFollowed(relation)) {
      return Unfollowable(fmt::format("{}{} was truncated",
                                      table->partitioned ? "a partition of " : "the table ",
                                      table->name));
    }
  }
  return {};
}

Status ChangeReader::OnCommit(const Commit& commit) {
  const UnchangedValues policy = config_.options.unchanged_values;
  if (merger_.has_unavailable() && policy == UnchangedValues::kFail) TM_TRY(RefuseUnavailable());
  const bool fetches = merger_.has_unavailable() && policy == UnchangedValues::kFetch;
  // Any other update finds the same value whether or not its own transaction is visible yet.
  if (fetches && merger_.has_key_update()) key_moving_xids_.push_back(open_.xid);

  // A mirror commits only where an event ends with a transaction, so most should.
  if (rows_.size_bytes() >= kFullBatchBytes) TM_TRY(Flush());
  bool is_split = false;
  const auto append = [&](std::string_view packed) -> Status {
    if (rows_.size_bytes() >= kBatchBytes) {
      is_split = true;
      TM_TRY(Flush());
    }
    rows_.AppendPacked(packed);
    is_partial_ = true;
    needs_fetch_ |= fetches;
    return {};
  };
  TM_TRY(merger_.ForEachPacked(append, stop_));
  merger_.Clear();

  is_partial_ = false;
  position_ = {commit.end_lsn, clock_.now()};
  position_moved_ = true;
  tables_.PutChanges(state_);
  return is_split ? Flush() : Status();
}

Status ChangeReader::RefuseUnavailable() {
  RowReader reader;
  const auto refuse = [&](std::string_view packed) -> Status {
    const Row& row = reader.Unpack(packed);
    const auto cell = std::ranges::find_if(row.cells, &Cell::is_unavailable);
    if (cell == row.cells.end()) return {};
    std::vector<std::string> key;
    for (const size_t position : row.table->key) {
      key.push_back(Abbreviate(row.cells[position].text, 100));
    }
    return Error{
        fmt::format("an update of {} at key ({}) left the unchanged column {} out of the log",
                    row.table->topic, Join(key, ", "),
                    row.table->columns[cell - row.cells.begin()].name),
        "resume with unchanged_values='fetch' or 'omit'; REPLICA IDENTITY FULL logs such "
        "values from then on"};
  };
  return merger_.ForEachPacked(refuse, stop_);
}

Status ChangeReader::Announce(Progress progress) {
  tables_.PutChanges(state_);
  return Flush(std::move(progress));
}

Status ChangeReader::Flush(Progress progress) {
  // Rows and position leave together, so that a failure here cannot leave the position alone.
  RowBatch rows = std::exchange(rows_, {});
  progress.is_partial = is_partial_;
  progress.state = std::exchange(state_, {});
  if (std::exchange(position_moved_, false)) PutPosition(position_, progress.state);
  if (std::exchange(needs_fetch_, false)) {
    BatchWriter writer(out_, stop_);
    TM_TRY(fetcher_.Complete(rows, std::exchange(key_moving_xids_, {}), writer));
    return writer.Flush(std::move(progress));
  }
  if (rows.empty() && progress.state.empty() && progress.resolved.empty()) return {};
  return out_.Push({std::move(rows), std::move(progress)}, stop_);
}

}  // namespace tidemark::pg
