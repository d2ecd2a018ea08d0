#include "source/postgres/scan/scan.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "source/postgres/scan/piece_worker.h"
#include "source/table_status.h"

namespace tidemark::pg {
namespace {

Heap HeapOf(const WatchedLeaf& leaf) {
  return {.oid = leaf.oid, .filenode = leaf.filenode, .scan = leaf.scan};
}

bool OwesScanOf(const TableSet& tables, const Heap& heap) {
  const WatchedTable* table = tables.Find(heap.oid);
  const WatchedLeaf* leaf = table == nullptr ? nullptr : table->FindLeaf(heap.oid);
  return leaf != nullptr && !table->has_gap() && leaf->life == TableLife::kBackfilling &&
         HeapOf(*leaf) == heap;
}

// A leaf without a key is one piece, since only one snapshot can say which changes are in it.
class KeylessScan final : public Scan {
 public:
  KeylessScan(TableSet& tables, const Heap& heap) : tables_(tables), heap_(heap) {}

  bool is_wanted() const override { return OwesScanOf(tables_, heap_); }
  std::optional<PieceRequest> Next() override {
    if (std::exchange(is_open_, true)) return std::nullopt;
    return ByBlocks{heap_, {}};
  }
  void NoteSent(const PieceRead& /*read*/, SourceState& state) override {
    PutScanPlace({.leaf = heap_.oid}, state);
    tables_.Apply({heap_.oid}, TableEvent::kScanned);
  }
  void Rewind() override { is_open_ = false; }
  bool Recover(const PieceRead& /*failed*/) override {
    Rewind();
    return false;
  }

 private:
  TableSet& tables_;
  const Heap heap_;
  bool is_open_ = false;
};

class LeafScan final : public Scan {
 public:
  LeafScan(TableSet& tables, BlockCursor cursor) : tables_(tables), cursor_(std::move(cursor)) {}

  bool is_wanted() const override { return OwesScanOf(tables_, cursor_.heap()); }

  std::optional<PieceRequest> Next() override {
    const std::optional<Piece> piece = cursor_.Next();
    if (!piece) return std::nullopt;
    return ByBlocks{cursor_.heap(), *piece};
  }

  void NoteRead(const PieceRead& read) override {
    cursor_.NoteRead(read.reading);
    if (std::exchange(block_bytes_, read.block_bytes) != 0) return;
    const auto [done, total] = extent();
    if (total < kMiB) return;
    LogInfo("scanning {} of {} in {}", FormatBytes(total - done), FormatBytes(total),
            read.table->topic);
  }

  void NoteSent(const PieceRead& read, SourceState& state) override {
    const Heap& heap = cursor_.heap();
    const bool is_done = cursor_.NoteSent(read.reading.piece);
    PutScanPlace({heap.oid, heap.filenode, heap.scan, is_done ? 0 : cursor_.sent()}, state);
    if (is_done) tables_.Apply({heap.oid}, TableEvent::kScanned);
  }

  void Rewind() override { cursor_.Rewind(false); }

  bool Recover(const PieceRead& /*failed*/) override {
    cursor_.Rewind(true);
    return false;
  }

  ScanExtent extent() const override {
    const uint64_t blocks = cursor_.blocks().value_or(0);
    return {(blocks - cursor_.CountLeft()) * block_bytes_, blocks * block_bytes_};
  }

 private:
  TableSet& tables_;
  BlockCursor cursor_;
  uint64_t block_bytes_ = 0;
};

class TableRescan final : public Scan {
 public:
  TableRescan(const Config& config, TableSet& tables, uint32_t number)
      : config_(config), tables_(tables), number_(number), is_owed_(rescan().is_owed) {}

  bool is_wanted() const override { return tables_.catalog().rescans.contains(number_); }

  std::optional<PieceRequest> Next() override {
    if (table().has_gap()) return std::nullopt;
    if (rescan().sweeps && config_.copy_reader != nullptr) {
      if (std::exchange(is_sweeping_, true)) return std::nullopt;
      return ByCopy{rescan().condition, ParseHex(rescan().swept).value_or("")};
    }
    if (!cursor_ && !BeginLeaf()) return std::nullopt;
    const std::optional<Piece> piece = cursor_->Next();
    if (!piece) return std::nullopt;
    return ByBlocks{cursor_->heap(), *piece, rescan().condition};
  }

  void NoteRead(const PieceRead& read) override {
    if (!cursor_) return;
    cursor_->NoteRead(read.reading);
    leaf_bytes_ = std::max<uint64_t>(cursor_->blocks().value_or(0), 1) * read.block_bytes;
  }

  void NoteSent(const PieceRead& read, SourceState& /*state*/) override {
    Rescan& saved = tables_.EditRescan(number_);
    if (std::exchange(is_sweeping_, false)) {
      saved.sweeps = !read.next.empty();
      saved.swept.clear();
      AppendHex(read.next, saved.swept);
    } else if (cursor_->NoteSent(read.reading.piece)) {
      saved.place = {.leaf = cursor_->heap().oid + 1};
      BeginLeaf();
    } else {
      saved.place.block = cursor_->sent();
    }
  }

  // The leaf may have been rewritten, or have left.
  void Rewind() override {
    is_sweeping_ = false;
    const WatchedLeaf* leaf =
        cursor_ && is_wanted() ? table().FindLeaf(cursor_->heap().oid) : nullptr;
    if (leaf != nullptr && !IsNew(leaf->life) && leaf->filenode == cursor_->heap().filenode)
      return cursor_->Rewind(false);
    cursor_.reset();
  }

  // Nothing can mend a condition, such as one whose column is gone. A missing right can be granted.
  bool Recover(const PieceRead& failed) override {
    is_sweeping_ = false;
    if (cursor_) cursor_->Rewind(true);
    const Error& error = failed.status.error();
    if (!error.is_permanent() || error.sqlstate == kNoPrivilege) return false;
    if (!is_owed_) {
      config_.table_status->NoteFailedRescan(table().name, error);
      tables_.RemoveRescan(number_);
      return true;
    }
    cursor_.reset();
    return !std::exchange(tables_.EditRescan(number_).condition, "").empty();
  }

  bool is_owed() const override { return is_owed_; }

  // Every leaf counts as large as the present one.
  ScanExtent extent() const override {
    const uint64_t blocks = cursor_ ? cursor_->blocks().value_or(0) : 0;
    const uint64_t done = blocks == 0 ? 0 : leaf_bytes_ / blocks * (blocks - cursor_->CountLeft());
    return {leaves_before_ * leaf_bytes_ + done, std::max<uint64_t>(leaves_, 1) * leaf_bytes_};
  }

 private:
  const Rescan& rescan() const { return tables_.catalog().rescans.at(number_); }
  const WatchedTable& table() const { return tables_.catalog().tables.at(rescan().root); }

  // Returns false, and ends the rescan, if no leaf is left. A new leaf has a scan of its own.
  bool BeginLeaf() {
    ScanPlace& place = tables_.EditRescan(number_).place;
    cursor_.reset();
    leaves_ = leaves_before_ = 0;
    for (const WatchedLeaf& leaf : table().leaves) {
      if (IsNew(leaf.life) || (is_owed_ && !leaf.attachment.is_under_default_partition)) continue;
      ++leaves_;
      leaves_before_ += leaf.oid < place.leaf ? 1 : 0;
      if (cursor_ || leaf.oid < place.leaf) continue;
      if (leaf.oid != place.leaf || leaf.filenode != place.filenode)
        place = {leaf.oid, leaf.filenode};
      cursor_.emplace(HeapOf(leaf), place.block, std::vector<ResolvedSpan>(),
                      !rescan().condition.empty(), PieceBytes(config_));
    }
    if (cursor_) return true;
    if (!is_owed_) LogInfo("the rescan of {} is done", table().name);
    tables_.RemoveRescan(number_);
    return false;
  }

  const Config& config_;
  TableSet& tables_;
  const uint32_t number_;
  const bool is_owed_;
  bool is_sweeping_ = false;  // A piece of the sweep is open.
  std::optional<BlockCursor> cursor_;
  uint64_t leaves_ = 0;
  uint64_t leaves_before_ = 0;
  uint64_t leaf_bytes_ = 1;
};

class KeyScan final : public Scan {
 public:
  KeyScan(OwedKeys& owed, const TableSet& tables, Oid root)
      : owed_(owed), tables_(tables), root_(root) {}

  bool is_wanted() const override { return owed_.HasTable(root_) && !owed_.HasTooMany(root_); }

  std::optional<PieceRequest> Next() override {
    if (std::exchange(is_open_, true)) return std::nullopt;
    return ByKeys{owed_.FirstKeys(root_, count_)};
  }

  // The stream has the delete of a row that is gone.
  bool Admit(const Row& row, SourceState& state) override {
    JoinKey(*row.table, row.cells, key_);
    return owed_.Remove(root_, key_, &state) && row.operation != Operation::kDelete;
  }

  void NoteSent(const PieceRead& /*read*/, SourceState& /*state*/) override {
    is_open_ = false;
    count_ = std::min<size_t>(2 * count_, 256);
  }

  void Rewind() override { is_open_ = false; }

  // No read will ever give a value that the server cannot send. Single keys find its row.
  bool Recover(const PieceRead& failed) override {
    is_open_ = false;
    if (!failed.has_unsendable_value) return false;
    count_ = 1;
    const std::vector<std::string>& keys = std::get<ByKeys>(failed.request).keys;
    if (keys.size() > 1) return true;
    LogWarning("a large value of {} stays unavailable: {}", tables_.Find(root_)->name,
               failed.status.error().cause);
    owed_.Remove(root_, keys.front());
    return true;
  }

 private:
  OwedKeys& owed_;
  const TableSet& tables_;
  const Oid root_;
  bool is_open_ = false;
  size_t count_ = 8;
  std::string key_;
};

}  // namespace

std::unique_ptr<Scan> MakeLeafScan(const Config& config, TableSet& tables, Oid leaf,
                                   const ScanPlace& place,
                                   const std::vector<ResolvedSpan>& finished) {
  const Heap heap = HeapOf(*tables.Find(leaf)->FindLeaf(leaf));
  if (tables.Find(leaf)->shape.key.empty()) return std::make_unique<KeylessScan>(tables, heap);
  const bool goes_on = place.filenode == heap.filenode && place.scan == heap.scan;
  return std::make_unique<LeafScan>(
      tables, BlockCursor(heap, goes_on ? place.block : 0, finished, false, PieceBytes(config)));
}

std::unique_ptr<Scan> MakeRescan(const Config& config, TableSet& tables, uint32_t number) {
  return std::make_unique<TableRescan>(config, tables, number);
}

std::unique_ptr<Scan> MakeKeyScan(OwedKeys& owed, const TableSet& tables, Oid root) {
  return std::make_unique<KeyScan>(owed, tables, root);
}

}  // namespace tidemark::pg
