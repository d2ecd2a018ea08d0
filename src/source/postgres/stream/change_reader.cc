#include "source/postgres/stream/change_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/checksum.h"
#include "base/log.h"
#include "base/text.h"
#include "base/wait.h"
#include "source/postgres/capture/gap.h"
#include "source/postgres/capture/records.h"
#include "source/postgres/catalog/bounds.h"
#include "source/postgres/catalog/changes.h"
#include "source/postgres/stream/new_shape.h"
#include "source/transaction_marker.h"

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

// No value has to be fetched for a column that the table's plan does not read.
std::span<const Cell> WithoutUnread(std::span<const Cell> cells, const TableVersion& table,
                                    std::vector<Cell>& arranged) {
  if (table.plan == nullptr || !HasUnavailable(cells)) return cells;
  if (cells.data() != arranged.data()) arranged.assign(cells.begin(), cells.end());
  for (size_t position = 0; position < arranged.size(); ++position) {
    if (!table.columns[position].is_read) arranged[position] = {};
  }
  return arranged;
}

Merging MergingOf(const SourceOptions& options) {
  if (options.needs.exact_copy) return Merging::kNone;
  return options.changes == Changes::kEach ? Merging::kEach : Merging::kNet;
}

// What needs a change's whole old row. Empty if nothing does.
std::string_view FindOldRowsUser(const SourceOptions& options, const Binding& binding) {
  const TableVersion& table = *binding.table;
  if (options.needs.old_rows == OldRows::kWhole) return options.needs.old_rows_option;
  if (table.needs_old_rows) return "its filter";
  if (table.key.empty()) return "a table without a key";
  return table.is_key_deferrable || binding.logs_part_of_key ? "its key" : "";
}

}  // namespace

ChangeReader::ChangeReader(const Parts& parts, Position from, std::optional<SeenByScan> seen)
    : config_(parts.config),
      tables_(parts.tables),
      log_(parts.log),
      heartbeats_(parts.heartbeat),
      view_(parts.view),
      watch_(parts.watch),
      pieces_(parts.pieces),
      owed_(parts.owed),
      out_(parts.out),
      stop_(tables_.connection().stop()),
      seen_(std::move(seen)),
      filler_(config_, tables_, log_, owed_),
      binder_(config_, tables_, view_, watch_, log_, timestamp_),
      on_new_shape_(std::bind_front(&ChangeReader::OnNewShape, this)),
      merger_(config_.transaction_space, config_.options.needs.old_rows != OldRows::kNone,
              MergingOf(config_.options)),
      deferred_(config_.transaction_space.changes, stop_),
      merge_([this](const Row& change, uint32_t tag) {
        pieces_.NoteChange(change);
        return merger_.Add(change, tag);
      }),
      held_(config_.scan_space),
      position_(from) {}

Status ChangeReader::Load() {
  const changelog::Notes notes = log_.changes().TakeNotes();
  TM_TRY(view_.Load(notes));
  for (const auto& [key, note] : notes) {
    if (key.first != kRelationNote) continue;
    TM_ASSIGN(const bool may_join, binder_.Announce(key.second, note));
    if (may_join) log_.changes().Want(key.second);
  }
  return {};
}

void ChangeReader::WantHeartbeats(bool wants) {
  wants ? log_.changes().Want(kHeartbeatTable) : log_.changes().Ignore(kHeartbeatTable);
}

void ChangeReader::WantTables() {
  if (std::exchange(wanted_generation_, tables_.generation()) == tables_.generation()) return;
  for (const auto& [root, table] : tables_.catalog().tables) {
    for (const WatchedLeaf& leaf : table.leaves) log_.changes().Want(leaf.oid);
    log_.changes().Want(root);
    last_added_at_ = std::max(last_added_at_, table.added_at);
  }
}

// Whether the open transaction is from before the feed watched the leaf's table.
bool ChangeReader::Predates(Oid leaf) const {
  const WatchedTable* table = open_.commit_lsn < last_added_at_ ? tables_.Find(leaf) : nullptr;
  return table != nullptr && open_.commit_lsn < table->added_at &&
         open_.commit_nanos < table->added_nanos;
}

Result<ChangeReader::Outcome> ChangeReader::ReadTransaction(Instant deadline) {
  using changelog::Kind;
  const std::optional<Timestamp>& end_time = config_.options.end_time;
  heartbeat_.clear();
  WantTables();
  while (is_open_ || !std::exchange(has_look_, false)) {
    TM_ASSIGN(const changelog::Record* record, NextRecord(deadline));
    if (record == nullptr) return Outcome::kIdle;
    if (record->kind == Kind::kData) {
      TM_TRY(OnData(record->bytes));
    } else if (record->kind == Kind::kNote) {
      TM_TRY(OnNote(*record));
    } else if (record->kind == Kind::kBegin) {
      TM_TRY(OnBegin(record->bytes));
      if (end_time && timestamp_ >= *end_time) return Outcome::kAtEnd;
    } else {
      const changelog::Mark end = changelog::MarkOf(*record);
      if (end_time && end.time >= *end_time) return Outcome::kAtEnd;
      TM_TRY(OnCommit(end));
      return Outcome::kCommitted;
    }
  }
  return Outcome::kLook;
}

Status ChangeReader::SkipToLook() {
  is_open_ = false;
  for (has_look_ = false; !has_look_;) {
    TM_ASSIGN(const changelog::Record* record, NextRecord(Instant::max()));
    if (record->kind == changelog::Kind::kNote) TM_TRY(OnNote(*record));
  }
  return {};
}

// The deadline holds only between transactions.
Result<const changelog::Record*> ChangeReader::NextRecord(Instant deadline) {
  while (true) {
    TM_ASSIGN(const changelog::Record* record, log_.changes().Next());
    if (record != nullptr) return record;
    TM_TRY(Flush());
    const Duration left = is_open_ ? kForever : deadline - MonotonicNow();
    if (left <= Duration()) return record;
    TM_TRY(log_.Await(left, position_.lsn));
  }
}

Status ChangeReader::OnBegin(std::string_view bytes) {
  if (stop_.stop_requested()) return Stopped();
  TM_ASSIGN(const StampedBegin stamped, DecodeBegin(bytes));
  open_ = stamped.begin;
  timestamp_ = stamped.timestamp;
  is_open_ = true;
  seq_ = 0;
  is_in_scan_ = seen_ && seen_->snapshot.Sees(open_.xid);
  return {};
}

Status ChangeReader::OnData(std::string_view bytes) {
  WireReader in(bytes);
  message_lsn_ = in.Read<uint64_t>();
  TM_ASSIGN(const PgoutputMessage message, decoder_.Decode(in.rest()));
  if (const auto* change = std::get_if<Change>(&message))
    return is_in_scan_ ? Status() : OnChange(*change);
  if (const auto* truncate = std::get_if<Truncate>(&message))
    return is_in_scan_ ? Status() : OnTruncate(*truncate);
  const auto* logical = std::get_if<LogicalMessage>(&message);
  return logical == nullptr ? Status() : OnHeartbeat(Heartbeat::NameOf(logical->content));
}

Status ChangeReader::OnNote(const changelog::Record& note) {
  const char subject = note.bytes.front();
  if (subject == kRelationNote) {
    TM_ASSIGN(const bool may_join, binder_.Announce(note.table, note.bytes.substr(1)));
    if (may_join) log_.changes().Want(note.table);
    return {};
  }
  TM_TRY(view_.Take(subject, note.table, note.bytes.substr(1)));
  if (subject != kLookNote) return {};
  has_look_ = true;
  if (const Look& look = view_.last_look(); look.heartbeats == heartbeats_.identity())
    last_heartbeat_ = std::max(last_heartbeat_, look.passed);
  return {};
}

Status ChangeReader::OnChange(const Change& change) {
  pieces_.NoteTransaction(open_.xid);
  if (Predates(change.relation_oid)) return {};
  TM_ASSIGN(const Binding* binding, binder_.BindingFor(change, open_, on_new_shape_));
  const TableVersion* table = binding->table;
  if (table == nullptr) return {};
  if (change.operation != Operation::kInsert && !change.old_is_full) {
    if (const std::string_view user = FindOldRowsUser(config_.options, *binding); !user.empty()) {
      binder_.Suspend(table->table_id,
                      fmt::format("no longer logs the old rows that {} needs", user));
      return {};
    }
  }
  LogPlace place = NextPlace(*table);
  place.partition = binding->partition;
  Row row{
      .operation = change.operation,
      .timestamp = timestamp_,
      .table = table,
      .cells = WithoutUnread(Arrange(change.new_cells, *binding, new_cells_), *table, new_cells_),
      .before_table = change.old_cells.empty() ? nullptr : table,
      .before = change.old_is_full || change.old_cells.empty()
                    ? Arrange(change.old_cells, *binding, old_cells_)
                    : KeyAlone(change.old_cells, *binding, old_cells_),
      .place = place,
      .awaits_scan = binding->awaits_scan,
      // The consumer may lack a row whose key is owed.
      .only_replaces = binding->only_replaces && !owed_.HasTable(table->table_id)};
  // With another key the row may enter a filter, and the consumer then lacks its other values.
  row.awaits_scan |= table->plan != nullptr && table->plan->is_view && !change.old_cells.empty() &&
                     !change.old_is_full;
  if (table->key.empty()) return KeepKeyless(row, change.relation_oid);
  // Changes to a deferrable key may cancel out, and a scan then has to send the row. So `pieces_`
  // hears of them only once they are settled.
  if (table->is_key_deferrable) return deferred_.Add(row, change.relation_oid);
  pieces_.NoteChange(row);
  needs_fill_ |= filler_.Prepare(row, change, message_lsn_);
  return merger_.Add(row, change.relation_oid);
}

Status ChangeReader::KeepKeyless(Row change, Oid relation) {
  const WatchedLeaf* leaf = tables_.Find(relation)->FindLeaf(relation);
  if (leaf == nullptr || !leaf->owes_scan()) return merger_.Add(change, relation);
  std::vector<Cell> cells(change.cells.begin(), change.cells.end());
  cells.resize(change.table->columns.size());
  for (size_t position = 0; position < change.before.size(); ++position) {
    if (cells[position].is_unavailable()) cells[position] = change.before[position];
  }
  change.cells = cells;
  return held_.Add(relation, change);
}

LogPlace ChangeReader::NextPlace(const TableVersion& table) {
  const SourceOptions& options = config_.options;
  const uint32_t seq = seq_++;
  if (options.needs.log_positions) return {message_lsn_, position_.lsn.value, open_.xid, seq};
  if (table.key.empty()) return {.xid = open_.xid, .seq = seq};
  return {.seq = options.changes == Changes::kEach ? seq : 0};
}

Status ChangeReader::SettleKeys(Oid root) { return deferred_.Settle(root, merge_); }

// The message lists leaves. A whole table counts as truncated if the list has every leaf that
// consumers have rows of.
Status ChangeReader::OnTruncate(const Truncate& truncate) {
  for (const Oid leaf : truncate.relation_oids) {
    if (const WatchedTable* table = tables_.Find(leaf)) pieces_.Void(table->root());
  }
  if (config_.options.on_truncate == OnRemoval::kIgnore) return {};
  const std::set listed(truncate.relation_oids.begin(), truncate.relation_oids.end());
  // Where a truncate becomes deletes, they could not be told from the rows of their own
  // transaction.
  const auto cancel = [&](const WatchedTable& table, Oid tag) {
    if (config_.options.changes == Changes::kNet ||
        config_.whole_topics.contains(table.shape.topic))
      merger_.Cancel(tag);
  };
  std::map<Oid, const WatchedTable*> hit;
  for (const Oid leaf : listed) {
    const WatchedTable* table = tables_.FindFollowed(leaf);
    if (table == nullptr || Predates(leaf)) continue;
    hit[table->root()] = table;
    cancel(*table, leaf);
  }
  for (const auto& [root, table] : hit) {
    Row notice{.operation = Operation::kTruncate};
    TM_ASSIGN(notice.table, tables_.Latest(root));
    const auto is_empty = [&](const WatchedLeaf& leaf) {
      return leaf.is_skipped() || listed.contains(leaf.oid);
    };
    if (listed.contains(root) || std::ranges::all_of(table->leaves, is_empty)) {
      deferred_.Discard(root);
      cancel(*table, root);
      TM_TRY(AddNotice(notice, root));
      continue;
    }
    std::vector<std::pair<const WatchedLeaf*, std::string>> emptied;
    bool is_removable = true;
    for (const WatchedLeaf& leaf : table->leaves) {
      if (leaf.is_skipped() || !listed.contains(leaf.oid)) continue;
      emptied.emplace_back(&leaf, BoundsForNotice(*table, leaf));
      is_removable &= CanRemovePartition(config_, *notice.table, emptied.back().second);
    }
    // The keys of the other partitions need not be unique yet, so their changes cannot be settled.
    if (config_.options.on_truncate == OnRemoval::kEmit &&
        (deferred_.Discard(root) || !is_removable)) {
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
  std::set<Oid> lose_partitions;
  for (const AlteredTable& altered : pending->altered) {
    if (altered.lost.empty()) continue;
    const Oid root = altered.live.root();
    TM_ASSIGN(const TableVersion* planned, tables_.Latest(root));
    if (RestartsAtDrop(*tables_.Find(root), *planned, altered, config_))
      lose_partitions.insert(root);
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
  const Oid root = notice.table->table_id;
  const TableVersion& last = *notice.before_table;
  if (ChangesKeyBytes(last, *notice.table, options)) {
    binder_.Suspend(root, "has keys that are written otherwise");
  } else if (options.needs.columnar_copy && OutgrowsAnyField(last, *notice.table)) {
    // A look at the catalog would bring no backfill if the type has been changed back by then.
    binder_.Suspend(root, "has a column of another type");
  }
  if (options.schema_policy == SchemaPolicy::kStop && view_.Current() != nullptr) {
    TM_ASSIGN(const CatalogWatch::Report report, watch_.Check(view_.Best(), timestamp_));
    for (const AlteredTable& altered : report.changes.altered) {
      if (altered.live.root() == root && altered.change.is_event(options))
        return StopAtSchemaChange(notice.table->topic);
    }
  }
  if (options.needs.exact_copy && RetypesColumn(last, *notice.table))
    TM_TRY(binder_.HoldBackIfRestarting(root));
  return AddNotice(notice);
}

Status ChangeReader::AddNotice(Row notice, Oid tag, bool stands_for_drop) {
  notice.timestamp = timestamp_;
  TM_TRY(SettleKeys(notice.table->table_id));
  if (notice.operation == Operation::kDefine) return merger_.Add(notice, tag);
  notice.place = NextPlace(*notice.table);
  TM_ASSIGN(const bool passes, ShouldPassOn(notice, config_.options));
  // An ignored truncate gets here only if the table starts over. An exact copy has to follow that,
  // and rows without a key would be doubled. The truncate may also stand for a partition's drop.
  if (!passes && !config_.options.needs.exact_copy && !notice.table->key.empty() &&
      !stands_for_drop)
    return {};
  return tables_.catalog().routes_partitions ? AddNoticeByPartition(notice, tag)
                                             : merger_.Add(notice, tag);
}

// What removes a whole table's rows goes to each of its partitions' topics.
Status ChangeReader::AddNoticeByPartition(Row notice, Oid tag) {
  const WatchedTable& table = *tables_.Find(notice.table->table_id);
  if (!notice.cells.empty()) {
    notice.place.partition = tables_.PathOf(table, notice.cells[0].text, notice.cells[1].text);
    return merger_.Add(notice, tag);
  }
  for (const WatchedLeaf& leaf : table.leaves) {
    if (!table.partitioned) break;
    const PartitionCells cells = CellsOfPartition(leaf, "");
    Row part = notice;
    part.cells = cells;
    TM_TRY(AddNoticeByPartition(part, tag));
  }
  return table.partitioned && notice.operation == Operation::kTruncate ? Status()
                                                                       : merger_.Add(notice, tag);
}

Error ChangeReader::StopAtSchemaChange(const std::string& topic) {
  schema_stop_ = timestamp_;
  return SchemaChangeOccurred(topic, timestamp_);
}

Status ChangeReader::OnCommit(const changelog::Mark& end) {
  // The transaction of which some rows are committed may be missing, as after a failover.
  if (const SentRows& sent = position_.sent;
      sent.count > 0 && (!is_open_ || open_.commit_lsn != sent.commit)) {
    return Gap(OtherHistoryAt(position_.lsn));
  }
  if (std::exchange(is_open_, false)) TM_TRY(AppendRows({end.position}));
  is_partial_ = false;
  position_ = PositionOf(end);
  position_moved_ = true;
  tables_.PutChanges(state_);
  if (seen_ && position_.lsn >= seen_->until) {
    seen_.reset();
    PutSeenByScan(seen_, state_);
  }
  if (const auto number = heartbeat_.empty() ? std::nullopt : heartbeats_.NumberOf(heartbeat_))
    last_heartbeat_ = *number;
  return std::exchange(is_split_, false) ? Flush({.has_more = true}) : Status();
}

// A heartbeat's notices belong to no transaction of the application.
Status ChangeReader::ForEachRow(Lsn end, const TransactionMerger::Visit& visit) {
  if (!config_.options.marks_transactions || !heartbeat_.empty())
    return merger_.ForEachPacked(visit, stop_);
  TransactionMarker marker(tables_.transaction_marks(), visit);
  TM_TRY(merger_.ForEachPacked(std::bind_front(&TransactionMarker::Take, &marker), stop_));
  return marker.End(end.value);
}

Status ChangeReader::AppendRows(Lsn end) {
  TM_TRY(deferred_.SettleAll(merge_));
  const UnchangedValues policy = config_.options.unchanged_values;
  if (merger_.has_unavailable() && policy == UnchangedValues::kFail) TM_TRY(RefuseUnavailable());
  const bool needs_fill = std::exchange(needs_fill_, false) && merger_.has_unavailable();
  // Flush between transactions where possible: a sink that commits whole transactions can do so
  // only after an event that ends with one.
  if (rows_.size_bytes() >= kFullBatchBytes ||
      (needs_fill && !log_.HasFills(open_.commit_lsn, position_.lsn))) {
    TM_TRY(Flush());
  }
  // A heartbeat's notices are not split up, since they must commit with the catalog changes that
  // follow them.
  const bool commits_pieces = config_.options.needs.partial_commits && heartbeat_.empty();
  TM_ASSIGN(const uint64_t sent_before, CountSentRows(end));
  SentRows sent{open_.commit_lsn};
  const auto append = [&](std::string_view packed) -> Status {
    if (sent.count >= sent_before && rows_.size_bytes() >= kBatchBytes) {
      is_split_ = true;
      if (commits_pieces) {
        position_.sent = sent;
        position_moved_ = true;
        is_partial_ = false;
      }
      TM_TRY(Flush());
    }
    if (commits_pieces) Count(packed, sent);
    if (commits_pieces && sent.count <= sent_before) return {};
    if (needs_fill || !owed_.empty()) {
      Row row = row_reader_.Unpack(packed);
      if (needs_fill || !HasUnavailable(row.cells))
        TM_TRY(filler_.Complete(row, open_.commit_lsn, position_.lsn));
      rows_.Append(row);
    } else {
      rows_.AppendPacked(packed);
    }
    is_partial_ = true;
    return {};
  };
  TM_TRY(ForEachRow(end, append));
  merger_.Clear();
  return {};
}

// How many of the open transaction's rows an earlier attempt has committed.
Result<uint64_t> ChangeReader::CountSentRows(Lsn end) {
  const SentRows& sent = position_.sent;
  if (sent.count == 0) return 0;
  SentRows found{open_.commit_lsn};
  const auto count = [&](std::string_view packed) -> Status {
    if (found.count < sent.count) Count(packed, found);
    return {};
  };
  TM_TRY(ForEachRow(end, count));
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
      key.push_back(row.table->plan == nullptr ? Abbreviate(row.cells[position].text, 100)
                                               : "not shown");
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
  return Push(std::move(event));
}

Status ChangeReader::Flush(Progress progress) {
  // Rows and position leave together, so that a failure here cannot leave the position alone.
  RowBatch rows = std::exchange(rows_, {});
  progress.is_partial = is_partial_;
  progress.state.merge(state_);
  state_.clear();
  if (std::exchange(position_moved_, false)) {
    PutPosition(position_, progress.state);
    if (std::exchange(unseen_, pieces_.unseen()) != unseen_) PutUnseen(*unseen_, progress.state);
  }
  const bool is_promised = std::exchange(has_promised_more_, progress.has_more);
  if (rows.empty() && progress.state.empty() && progress.resolved.empty() && !progress.save_now &&
      !is_promised) {
    return {};
  }
  return Push({std::move(rows), std::move(progress)});
}

Status ChangeReader::Push(Event event) {
  owed_.PutChanges(event.progress.state);
  event.progress.can_wait = true;
  return out_.Push(std::move(event), stop_);
}

}  // namespace tidemark::pg
