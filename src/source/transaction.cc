#include "source/transaction.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/sorter.h"
#include "base/wire.h"
#include "row/matching_column.h"
#include "row/spooled_row.h"

namespace tidemark {
namespace {

constexpr uint64_t kNone = UINT64_MAX;

// Reads the logged changes, in turn or from any offset.
class LogReader {
 public:
  explicit LogReader(const ChangeLog& log) : reader_(log.spool) {}

  Result<uint32_t> TagAt(uint64_t offset) {
    TM_ASSIGN(const std::string_view bytes, reader_.Read(offset, sizeof(uint32_t)));
    uint32_t tag = 0;
    std::memcpy(&tag, bytes.data(), sizeof tag);
    return tag;
  }

  // The result is valid until the next call.
  Result<std::string_view> PackedAt(uint64_t offset) {
    return ReadSpooledRow(reader_, offset + sizeof(uint32_t));
  }
  Result<const Row*> RowAt(uint64_t offset) {
    TM_ASSIGN(const std::string_view packed, PackedAt(offset));
    return &rows_.Unpack(packed);
  }

 private:
  Spool::Reader reader_;
  RowReader rows_;
};

// Calls `visit(number, offset, packed)` for each logged change that is not cancelled.
template <typename Visit>
Status ForEachChange(const ChangeLog& log, const std::stop_token& stop, Visit visit) {
  LogReader reader(log);
  for (uint64_t number = 0, offset = 0; offset < log.spool.size();) {
    if (stop.stop_requested()) return Stopped();
    bool is_cancelled = false;
    if (!log.cancelled.empty()) {
      TM_ASSIGN(const uint32_t tag, reader.TagAt(offset));
      const auto found = log.cancelled.find(tag);
      is_cancelled = found != log.cancelled.end() && offset < found->second;
    }
    TM_ASSIGN(const std::string_view packed, reader.PackedAt(offset));
    if (!is_cancelled) TM_TRY(visit(number++, offset, packed));
    offset += sizeof(uint32_t) + packed.size();
  }
  return {};
}

// Links a change to the other changes of its key. Changes are numbered in the order of the log.
struct Link {
  uint64_t number = kNone;
  uint64_t previous = kNone;
  uint64_t first = kNone;
  bool is_last = true;
  bool created = false;  // The key's first change was an insert.

  // The records sort by number.
  void ToRecord(std::string& record) const {
    record.clear();
    for (const uint64_t field : {number, previous, first}) AppendBigEndian(field, record);
    for (const bool flag : {is_last, created}) record += static_cast<char>(flag);
  }
  static Link FromRecord(std::string_view record) {
    WireReader in(record);
    return {in.Read<uint64_t>(), in.Read<uint64_t>(), in.Read<uint64_t>(), in.Read<bool>(),
            in.Read<bool>()};
  }
};

// A key's sort record is a hash, the table, the key, the change's number, and whether the change is
// an insert.
constexpr size_t kAfterKeyBytes = sizeof(uint64_t) + 1;

Status SortKeys(const ChangeLog& log, Sorter& keys, const std::stop_token& stop) {
  RowReader rows;
  std::string record;
  const auto add = [&](uint64_t number, uint64_t /*offset*/, std::string_view packed) {
    const Row& row = rows.Unpack(packed);
    if (IsNotice(row.operation) || row.table->key.empty()) return Status();
    record.assign(sizeof(uint32_t), '\0');
    AppendBigEndian(row.table->table_id, record);
    // No text form holds a zero byte.
    for (const size_t position : row.table->key) record.append(row.cells[position].text) += '\0';
    const auto hash = static_cast<uint32_t>(std::hash<std::string>()(record));
    std::memcpy(record.data(), &hash, sizeof hash);
    AppendBigEndian(number, record);
    record += static_cast<char>(row.operation == Operation::kInsert);
    return keys.Add(record);
  };
  TM_TRY(ForEachChange(log, stop, add));
  return keys.Finish();
}

// Adds a link for each change whose key recurs, and returns whether any key does.
Result<bool> FindLinks(const ChangeLog& log, const SpillSpace& space, Sorter& links,
                       const std::stop_token& stop) {
  Sorter keys(space, stop);
  TM_TRY(SortKeys(log, keys, stop));
  std::string key;
  std::string record;
  Link link;
  for (bool found = false;;) {
    TM_ASSIGN(const auto next, keys.Next());
    const size_t key_size = next ? next->size() - kAfterKeyBytes : 0;
    link.is_last = !next || next->substr(0, key_size) != key;
    if (!link.is_last || link.previous != kNone) {
      link.ToRecord(record);
      TM_TRY(links.Add(record));
      found = true;
    }
    if (!next) return found;
    WireReader in(next->substr(key_size));
    const auto number = in.Read<uint64_t>();
    if (link.is_last) {
      key = next->substr(0, key_size);
      link = {.number = number, .first = number, .created = in.Read<bool>()};
    } else {
      link.previous = std::exchange(link.number, number);
    }
  }
}

// Goes through the log beside the sorted links, and completes the changes that stay.
class Merge {
 public:
  Merge(const ChangeLog& log, const SpillSpace& space, Sorter& links, bool keep_before,
        Merging merging, const std::stop_token& stop)
      : log_(log),
        links_(links),
        keep_before_(keep_before),
        keeps_each_(merging == Merging::kEach),
        stop_(stop),
        places_(space) {}

  Status Run(const TransactionMerger::Visit& visit) {
    TM_TRY(ReadLink());
    return ForEachChange(log_, stop_, [&](uint64_t number, uint64_t offset, auto packed) {
      return Take(number, offset, packed, visit);
    });
  }

 private:
  // Where one change is in the log, and where its unavailable cells can be found.
  struct Place {
    uint64_t offset;
    uint64_t fills_from;  // The number of the change that last had this row's values, or kNone.
  };

  Status ReadLink() {
    TM_ASSIGN(const auto record, links_.Next());
    next_link_ = record ? Link::FromRecord(*record) : Link();
    return {};
  }

  Status Take(uint64_t number, uint64_t offset, std::string_view packed,
              const TransactionMerger::Visit& visit) {
    Link link;
    if (next_link_.number == number) {
      link = next_link_;
      TM_TRY(ReadLink());
    }
    Row row = rows_.Unpack(packed);
    // An insert lacks cells only as the second half of a key update, right after its delete.
    const uint64_t before_delete = std::exchange(last_previous_, link.previous);
    Place place{offset, row.operation == Operation::kInsert ? before_delete : link.previous};
    if (!HasUnavailable(row.cells)) place.fills_from = kNone;
    const bool stays = link.is_last || keeps_each_;
    const bool is_filled = stays && place.fills_from != kNone;
    if (is_filled) {
      TM_ASSIGN(place.fills_from, Fill(row, place.fills_from));
    }
    TM_TRY(places_.Append({reinterpret_cast<const char*>(&place), sizeof place}));
    if (!stays) return {};
    if (link.previous == kNone && link.is_last && !is_filled) return visit(packed);
    row.is_followed = !link.is_last;
    if (link.previous != kNone && !keeps_each_) TM_TRY(TakeOverFirst(row, link));
    merged_.Clear();
    AppendPacked(row, merged_);
    return visit(merged_.view());
  }

  Status TakeOverFirst(Row& row, const Link& link) {
    if (row.operation != Operation::kDelete) {
      row.operation = link.created ? Operation::kInsert : Operation::kUpdate;
    }
    if (!keep_before_ && !row.table->needs_old_rows) return {};
    TM_ASSIGN(const Place place, PlaceOf(link.first));
    TM_ASSIGN(const Row* first, earlier_.RowAt(place.offset));
    row.before_table = first->before_table;
    row.before = first->before;
    return {};
  }

  // Fills in the row's unavailable cells by walking back through earlier changes. Returns the first
  // that has helped, so that no later walk has to pass the others again.
  Result<uint64_t> Fill(Row& row, uint64_t from) {
    uint64_t first = kNone;
    cells_.assign(row.cells.begin(), row.cells.end());
    row.cells = cells_;
    values_.resize(cells_.size());
    std::vector<size_t> wanted;
    for (size_t position = 0; from != kNone && position < cells_.size(); ++position) {
      if (cells_[position].is_unavailable()) wanted.push_back(position);
    }
    while (from != kNone && !wanted.empty()) {
      if (stop_.stop_requested()) return Stopped();
      TM_ASSIGN(const Place place, PlaceOf(from));
      TM_ASSIGN(const Row* earlier, earlier_.RowAt(place.offset));
      const size_t settled = std::erase_if(
          wanted, [&](size_t position) { return Settle(*row.table, position, *earlier); });
      if (settled > 0 && first == kNone) first = from;
      from = place.fills_from;
    }
    return first;
  }

  // Whether the search for a cell ends at `earlier`, which may be in an older version of the table.
  bool Settle(const TableVersion& table, size_t position, const Row& earlier) {
    const Column& column = table.columns[position];
    const auto old =
        earlier.table == &table ? position : FindMatchingColumn(table, position, *earlier.table);
    if (!old || earlier.table->columns[*old].type_oid != column.type_oid) return true;
    const Cell& cell = earlier.cells[*old];
    cells_[position] = {cell.state, values_[position] = cell.text};
    return !cell.is_unavailable();
  }

  Result<Place> PlaceOf(uint64_t number) {
    TM_ASSIGN(const std::string_view bytes,
              place_reader_.Read(number * sizeof(Place), sizeof(Place)));
    Place place{};
    std::memcpy(&place, bytes.data(), sizeof place);
    return place;
  }

  const ChangeLog& log_;
  Sorter& links_;
  const bool keep_before_;
  const bool keeps_each_;
  const std::stop_token& stop_;
  Link next_link_;
  uint64_t last_previous_ = kNone;
  Spool places_;  // A Place for each change, by its number.
  Spool::Reader place_reader_{places_};
  LogReader earlier_{log_};
  RowReader rows_;
  std::vector<Cell> cells_;
  std::vector<std::string> values_;  // Owns the text of the cells that were filled in.
  Bytes merged_;
};

Error CannotMerge(const Error& error) { return error.In("cannot merge a large transaction"); }

}  // namespace

Status TransactionMerger::Add(const Row& change, uint32_t tag) {
  tag_ = tag;
  if (IsNotice(change.operation)) return Log(change, true);
  if (change.operation == Operation::kInsert) return Log(change, false);
  has_only_inserts_ = false;
  return change.operation == Operation::kUpdate ? AddUpdate(change) : AddDelete(change);
}

Status TransactionMerger::AddUpdate(const Row& change) {
  const TableVersion& table = *change.table;
  const bool has_before = change.before_table != nullptr;
  updated_cells_.assign(change.cells.begin(), change.cells.end());
  for (size_t position = 0; has_before && position < updated_cells_.size(); ++position) {
    Cell& cell = updated_cells_[position];
    if (cell.is_unavailable()) cell = change.before[position];
  }
  has_unavailable_ |= HasUnavailable(updated_cells_);

  Row row = change;
  row.cells = updated_cells_;
  const bool moves = has_before && std::ranges::any_of(table.key, [&](size_t position) {
                       return change.before[position] != updated_cells_[position];
                     });
  if (moves && merging_ != Merging::kNone) return AddKeyUpdate(row);
  return Log(row, KeepsBefore(table) || moves);
}

Status TransactionMerger::AddKeyUpdate(const Row& update) {
  const auto key_of = [&](std::span<const Cell> cells) -> std::span<const Cell> {
    other_key_.clear();
    if (update.place.lsn == 0) return {};
    for (const size_t position : update.table->key) other_key_.push_back(cells[position]);
    return other_key_;
  };
  Row half = update;
  half.other_key = key_of(update.cells);
  TM_TRY(AddDelete(half));
  half.operation = Operation::kInsert;
  half.other_key = key_of(update.before);
  return Log(half, false);
}

Status TransactionMerger::AddDelete(const Row& change) {
  deleted_cells_.assign(change.table->columns.size(), Cell{});
  for (const size_t position : change.table->key) {
    deleted_cells_[position] = change.before[position];
  }
  Row row = change;
  row.operation = Operation::kDelete;
  row.cells = deleted_cells_;
  return Log(row, KeepsBefore(*row.table));
}

Status TransactionMerger::Log(Row row, bool keeps_before) {
  if (!keeps_before) {
    row.before_table = nullptr;
    row.before = {};
  }
  ++count_;
  log_.spool.tail().Append({reinterpret_cast<const char*>(&tag_), sizeof tag_});
  AppendPacked(row, log_.spool.tail());
  if (const Status settled = log_.spool.Settle(); !settled) return CannotMerge(settled.error());
  return {};
}

Status TransactionMerger::ForEachPacked(const Visit& visit, const std::stop_token& stop) {
  const bool needs_links = merging_ == Merging::kNet
                               ? !has_only_inserts_
                               : merging_ == Merging::kEach && has_unavailable_;
  if (needs_links && count_ > 1) {
    Sorter links(space_.sorting, stop);
    const Result<bool> recurs = FindLinks(log_, space_.sorting, links, stop);
    const Status sorted = recurs ? links.Finish() : recurs.error();
    if (!sorted) return CannotMerge(sorted.error());
    if (*recurs) return Merge(log_, space_.sorting, links, keep_before_, merging_, stop).Run(visit);
  }
  return ForEachChange(log_, stop,
                       [&](uint64_t, uint64_t, std::string_view packed) { return visit(packed); });
}

void TransactionMerger::Clear() {
  log_.spool.Clear();
  log_.cancelled.clear();
  count_ = 0;
  has_only_inserts_ = true;
  has_unavailable_ = false;
}

}  // namespace tidemark
