#include "source/postgres/stream/change_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "base/checksum.h"
#include "base/log.h"
#include "base/text.h"
#include "base/wait.h"
#include "row/matching_column.h"
#include "source/postgres/catalog/bounds.h"
#include "source/postgres/catalog/changes.h"
#include "source/postgres/stream/heartbeat.h"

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
    arranged[position] = tuple[binding.PlaceOf(position)];
  }
  return arranged;
}

bool RetypesColumn(const Row& notice) {
  const std::vector<Column>& columns = notice.table->columns;
  for (size_t position = 0; position < columns.size(); ++position) {
    const auto old = FindMatchingColumn(*notice.table, position, *notice.before_table);
    if (old && notice.before_table->columns[*old].type_oid != columns[position].type_oid)
      return true;
  }
  return false;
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

ChangeReader::ChangeReader(const Parts& parts, Position from)
    : config_(parts.config),
      stream_(parts.stream),
      tables_(parts.tables),
      watch_(parts.watch),
      heartbeats_(parts.heartbeat),
      pieces_(parts.pieces),
      stop_(parts.catalog.stop()),
      clock_(from.clock),
      binder_(parts.catalog, config_, tables_),
      on_new_shape_(std::bind_front(&ChangeReader::OnNewShape, this)),
      merger_(config_.transaction_space, config_.options.needs.old_rows != OldRows::kNone,
              !config_.options.needs.each_change),
      position_(from),
      fetcher_(config_, parts.catalog, tables_, parts.heartbeat, parts.owed, parts.out) {}

Result<ChangeReader::Outcome> ChangeReader::ReadTransaction(Instant deadline) {
  heartbeat_.clear();
  while (true) {
    TM_ASSIGN(const auto bytes, NextMessage(deadline));
    if (!bytes) return Outcome::kIdle;
    TM_ASSIGN(PgoutputMessage message, decoder_.Decode(*bytes));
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
        TM_TRY(OnHeartbeat(std::get<LogicalMessage>(message).content));
      }
    } else if (const auto* begin = std::get_if<Begin>(&message)) {
      // The server starts at the first commit that is not before the position we gave it.
      if (begin->commit_lsn < position_.lsn) {
        return Error{fmt::format("the server sent the transaction at {} after that at {}",
                                 begin->commit_lsn.ToString(), position_.lsn.ToString()),
                     "", Retry::kWithBackoff};
      }
      open_ = *begin;
      is_open_ = true;
      clock_.Begin(begin->commit_nanos);
      stream_.NoteCommitTime(begin->commit_nanos);

    } else if (const auto* commit = std::get_if<Commit>(&message)) {
      is_open_ = false;
      stream_.NoteCommit(commit->end_lsn);

      TM_TRY(OnCommit(*commit));
      return Outcome::kCommitted;
    } else if (auto* relation = std::get_if<Relation>(&message)) {
      binder_.Announce(std::move(*relation));
    } else if (std::holds_alternative<Origin>(message)) {
      clock_.IgnoreCommitTime();
    }
  }
}

// The deadline holds only between transactions.
Result<std::optional<std::string_view>> ChangeReader::NextMessage(Instant deadline) {
  while (true) {
    TM_ASSIGN(const auto bytes, stream_.Next());
    if (bytes) return bytes;
    TM_TRY(Flush());
    const Duration left = is_open_ ? kForever : deadline - MonotonicNow();
    if (left <= Duration()) return bytes;
    TM_TRY(stream_.Await(std::min<Duration>(left, std::chrono::milliseconds(500))));
  }
}

Status ChangeReader::OnChange(const Change& change, Timestamp timestamp) {
  pieces_.NoteTransaction(open_.xid);
  TM_ASSIGN(const Binding* binding, binder_.BindingFor(change, open_.xid, on_new_shape_));
  const TableVersion* table = binding->table;
  if (table == nullptr) return {};
  if (config_.options.needs.old_rows == OldRows::kWhole && change.operation != Operation::kInsert &&
      !change.old_is_full) {
    binder_.Suspend(table->table_id, "no longer logs the old rows that diff needs");
    return {};
  }
  LogPlace place;
  if (config_.options.needs.log_positions) {
    place = {stream_.message_lsn().value, position_.lsn.value, open_.xid};
  }
  Row row{.operation = change.operation,
          .timestamp = timestamp,
          .table = table,
          .cells = Arrange(change.new_cells, *binding, new_cells_),
          .before_table = change.old_cells.empty() ? nullptr : table,
          .before = change.old_is_full || change.old_cells.empty()
                        ? Arrange(change.old_cells, *binding, old_cells_)
                        : KeyAlone(change.old_cells, *binding, old_cells_),
          .place = place,
          .awaits_scan = binding->awaits_scan};
  pieces_.NoteChange(row);
  fetcher_.Prepare(row, open_.xid);
  return merger_.Add(row, change.relation_oid);
}

// The message lists leaves. A whole table counts as truncated if the list has every leaf that
// consumers have rows of.
Status ChangeReader::OnTruncate(const Truncate& truncate) {
  for (const Oid leaf : truncate.relation_oids) {
    if (const WatchedTable* table = tables_.Find(leaf)) pieces_.Void(table->root());
  }
  if (config_.options.on_truncate == OnRemoval::kIgnore) return {};
  const std::set listed(truncate.relation_oids.begin(), truncate.relation_oids.end());
  std::map<Oid, const WatchedTable*> hit;
  for (const Oid leaf : listed) {
    const WatchedTable* table = tables_.FindFollowed(leaf);
    if (table == nullptr) continue;
    hit[table->root()] = table;
    merger_.Cancel(leaf);
  }
  for (const auto& [root, table] : hit) {
    Row notice{.operation = Operation::kTruncate};
    TM_ASSIGN(notice.table, tables_.Latest(root));
    const auto is_empty = [&](const WatchedLeaf& leaf) {
      return leaf.is_skipped() || listed.contains(leaf.oid);
    };
    if (std::ranges::all_of(table->leaves, is_empty)) {
      merger_.Cancel(root);
      TM_TRY(AddNotice(notice, root));
      continue;
    }
    std::vector<std::pair<const WatchedLeaf*, std::string>> emptied;
    bool is_removable = true;
    for (const WatchedLeaf& leaf : table->leaves) {
      if (leaf.is_skipped() || !listed.contains(leaf.oid)) continue;
      emptied.emplace_back(&leaf, BoundsForNotice(*table, leaf));
      is_removable &= config_.CanRemovePartition(table->shape.topic, emptied.back().second);
    }
    if (!is_removable && config_.options.on_truncate == OnRemoval::kEmit) {
      binder_.Suspend(root, "has lost a partition's rows");
      continue;
    }
    for (const auto& [leaf, bounds] : emptied) {
      const PartitionCells cells = CellsOfPartition(*leaf, bounds);
      notice.cells = cells;
      TM_TRY(AddNotice(notice, leaf->oid));
    }
  }
  return {};
}

Status ChangeReader::OnHeartbeat(std::string_view content) {
  heartbeat_ = content;
  const auto& pending = tables_.catalog().pending;
  if (!pending || pending->marker != content) return {};
  const SourceOptions& options = config_.options;
  if (options.schema_policy == SchemaPolicy::kStop) {
    if (const WatchedTable* table = FindEvent(*pending, options))
      return StopAtSchemaChange(table->shape.topic);
  }
  // No fetched value can be proven across DDL.
  TM_TRY(Drain());
  std::set<Oid> lose_partitions;
  for (const AlteredTable& altered : pending->altered) {
    if (RestartsAtDrop(*tables_.Find(altered.live.root()), altered, config_))
      lose_partitions.insert(altered.live.root());
  }
  TM_TRY(Apply(*pending, options, tables_, [&](const Row& notice) {
    return AddNotice(notice, 0, lose_partitions.contains(notice.table->table_id));
  }));
  tables_.EditHeader().pending.reset();
  return {};
}

// No row may go out in a shape that the feed is to stop at, nor reach an exact copy under rewritten
// keys that the copy does not have yet. Only the catalog tells which shapes those are.
Status ChangeReader::OnNewShape(const Row& notice) {
  const SourceOptions& options = config_.options;
  const bool may_stop = options.schema_policy == SchemaPolicy::kStop;
  const bool may_restart = options.needs.exact_copy && RetypesColumn(notice);
  if (ChangesKeyBytes(*notice.before_table, *notice.table, options)) {
    binder_.Suspend(notice.table->table_id, "has keys that are written otherwise");
  }
  if (!may_stop && !may_restart) return AddNotice(notice);
  TM_ASSIGN(const CatalogWatch::Report report, watch_.Check());
  for (const AlteredTable& altered : report.changes.altered) {
    const Oid root = altered.live.root();
    if (root != notice.table->table_id) continue;
    if (may_stop && altered.change.is_event(options))
      return StopAtSchemaChange(notice.table->topic);
    if (may_restart && HoldsRowsBack(altered, options))
      binder_.Suspend(root, "has a rewritten key");
  }
  return AddNotice(notice);
}

Status ChangeReader::AddNotice(Row notice, Oid tag, bool stands_for_drop) {
  notice.timestamp = clock_.now();
  if (config_.options.needs.log_positions) {
    notice.place = {stream_.message_lsn().value, position_.lsn.value, open_.xid};
  }
  if (notice.operation != Operation::kDefine) {
    TM_ASSIGN(const bool passes, ShouldPassOn(notice, config_.options));
    // An ignored truncate gets here only if the table starts over, which an exact copy has to
    // follow. The truncate may also stand for a partition's drop.
    if (!passes && !config_.options.needs.exact_copy && !stands_for_drop) return {};
  }
  return merger_.Add(notice, tag);
}

Error ChangeReader::StopAtSchemaChange(const std::string& topic) {
  schema_stop_ = clock_.now();
  return SchemaChangeOccurred(topic, clock_.now());
}

Status ChangeReader::OnCommit(const Commit& commit) {
  const UnchangedValues policy = config_.options.unchanged_values;
  if (merger_.has_unavailable() && policy == UnchangedValues::kFail) TM_TRY(RefuseUnavailable());
  const bool fetches = merger_.has_unavailable() && fetcher_.may_fetch();
  // Flush between transactions where possible: a sink that commits whole transactions can do so
  // only after an event that ends with one.
  if (rows_.size_bytes() >= kFullBatchBytes) TM_TRY(Flush());
  // A heartbeat's notices are not split up, since they must commit with the catalog changes that
  // follow them.
  const bool commits_pieces = config_.options.needs.partial_commits && heartbeat_.empty();
  TM_ASSIGN(const uint64_t sent_before, CountSentRows());
  SentRows sent{open_.commit_lsn};
  bool is_split = false;
  const auto append = [&](std::string_view packed) -> Status {
    if (sent.count >= sent_before && rows_.size_bytes() >= kBatchBytes) {
      is_split = true;
      if (commits_pieces) {
        position_.sent = sent;
        position_moved_ = true;
        is_partial_ = false;
      }
      TM_TRY(Flush());
    }
    if (commits_pieces) Count(packed, sent);
    if (commits_pieces && sent.count <= sent_before) return {};
    rows_.AppendPacked(packed);
    is_partial_ = true;
    needs_fetch_ |= fetches;
    return {};
  };
  TM_TRY(merger_.ForEachPacked(append, stop_));
  merger_.Clear();

  is_partial_ = false;
  position_ = {commit.end_lsn, clock_.now(), open_.commit_nanos};
  position_moved_ = true;
  tables_.PutChanges(state_);
  if (const auto number = heartbeat_.empty() ? std::nullopt : heartbeats_.NumberOf(heartbeat_)) {
    fetcher_.NoteHeartbeat(*number);
    TM_TRY(fetcher_.Release());
  }
  return is_split ? Flush() : Status();
}

// How many of the open transaction's rows an earlier attempt has committed.
Result<uint64_t> ChangeReader::CountSentRows() {
  const SentRows& sent = position_.sent;
  if (sent.count == 0) return 0;
  SentRows found{open_.commit_lsn};
  const auto count = [&](std::string_view packed) -> Status {
    if (found.count < sent.count) Count(packed, found);
    return {};
  };
  TM_TRY(merger_.ForEachPacked(count, stop_));
  if (found == sent) return sent.count;
  LogWarning("the feed was altered in the middle of a transaction, so its first {} rows may repeat",
             sent.count);
  return 0;
}

void ChangeReader::Count(std::string_view packed, SentRows& rows) {
  const Row& row = row_reader_.Unpack(packed);
  ++rows.count;
  rows.checksum = rows.checksum * 31 + row.table->table_id;
  if (IsNotice(row.operation)) return;
  for (const size_t position : row.table->key) {
    rows.checksum = rows.checksum * 31 + Crc32(row.cells[position].text);
  }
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

Status ChangeReader::Insert(Event event) {
  TM_TRY(Flush());
  tables_.PutChanges(event.progress.state);
  return fetcher_.Push(std::move(event), {});
}

Status ChangeReader::Resolve(Timestamp timestamp) {
  tables_.PutChanges(state_);
  return Flush({.resolved = {{NodeSpan(), timestamp}}}, true);
}

Status ChangeReader::Drain(Progress progress) {
  TM_TRY(Flush(std::move(progress)));
  return fetcher_.Drain();
}

Status ChangeReader::Flush(Progress progress, bool needs_no_owed_key) {
  // Rows and position leave together, so that a failure here cannot leave the position alone.
  RowBatch rows = std::exchange(rows_, {});
  progress.is_partial = is_partial_;
  progress.state.merge(state_);
  state_.clear();
  if (std::exchange(position_moved_, false)) {
    PutPosition(position_, progress.state);
    if (std::exchange(unseen_, pieces_.unseen()) != unseen_) PutUnseen(*unseen_, progress.state);
  }
  const ToastFetcher::Needs needs{std::exchange(needs_fetch_, false), needs_no_owed_key};
  if (rows.empty() && progress.state.empty() && progress.resolved.empty() && !progress.save_now) {
    TM_TRY(fetcher_.Release());
  } else {
    TM_TRY(fetcher_.Push({std::move(rows), std::move(progress)}, needs));
  }
  if (!merger_.has_unavailable()) fetcher_.NoteAllPushed();
  return {};
}

}  // namespace tidemark::pg
