#include "sink/iceberg/iceberg_sink.h"

#include <algorithm>

#include "base/log.h"
#include "sink/compressor.h"
#include "sink/iceberg/journal.h"
#include "sink/iceberg/maintenance.h"
#include "sink/iceberg/roster.h"

namespace tidemark {
namespace iceberg {
namespace {

// Snapshots expire in batches, this many times within their retention.
constexpr int64_t kExpiriesPerRetention = 24;
constexpr size_t kPrefetchBytes = 1024;

// Each commit goes first to the journal, and then, if the stages are a state of the source, to the
// tables. A table records the last commit that it has, so none is applied twice.
class IcebergSink final : public Sink, public CheckpointKeeper {
 public:
  IcebergSink(std::unique_ptr<Warehouse> warehouse, SinkContext context)
      : context_(std::move(context)), warehouse_(std::move(warehouse)) {
    warehouse_->codec = ParquetCodecOf(context_.options.compression);
    if (context_.options.is_sharded) warehouse_->shard = context_.options.shard;
  }

  // The text has no address: the journal tells the place from any other, even after a move.
  std::string Destination() const override { return "Iceberg tables"; }
  CheckpointKeeper* keeper() override { return this; }
  bool is_full() const override { return false; }
  std::string place() const override { return "the Iceberg table " + journal_->name().ToString(); }

  Result<std::optional<std::string>> Recover(const std::string& feed_id,
                                             const std::stop_token& stop) override {
    warehouse_->stop = stop;
    warehouse_->feed_id = FeedOf(feed_id);
    journal_.emplace(*warehouse_, context_.options.is_leased);
    TM_ASSIGN(recovered_, journal_->Recover());
    if (!recovered_) return std::nullopt;
    return std::move(recovered_->checkpoint);
  }

  Status Start(const SinkRun& run, const std::stop_token& stop) override {
    warehouse_->stop = stop;
    index_.emplace(*context_.spill.directory, run.feed_id);
    roster_.emplace(*warehouse_, *index_, applier_, context_.options);
    if (const auto record = std::exchange(recovered_, std::nullopt)) {
      newest_ = record->newest;
      // No notice says that a table which ALTER CHANGEFEED has added lacks its rows.
      if (run.source.needs_no_scan.size() < run.source.tables.size())
        newest_ = std::max({newest_, record->resolved.Next(), run.source.scanned_by});
      roster_->Restore(record->tables);
      warehouse_->commit = record->commit;
      if (record->publishes) {
        TM_TRY(ForEach(DueCopies(), Reload));
        TM_TRY(Publish(record->resolved));
      }
      ++warehouse_->commit;
    }
    return roster_->Start(run.source);
  }

  Status Emit(MessageBatch batch, const std::stop_token& stop) override {
    warehouse_->stop = stop;
    auto unfit = batch.unfit.begin();
    const TableVersion* version = nullptr;
    TableCopy* copy = nullptr;
    for (size_t offset = 0, start = 0; offset < batch.rows.size_bytes(); start = offset) {
      const Row& row = *reader_.Next(batch.rows, offset);
      // Prefetch the next rows, which are still in the cache of the core that wrote them.
      for (size_t ahead = start + kPrefetchBytes;
           ahead < std::min(offset + kPrefetchBytes, batch.rows.size_bytes()); ahead += 64)
        __builtin_prefetch(batch.rows.packed().data() + ahead);
      newest_ = std::max(newest_, row.timestamp);
      if (unfit != batch.unfit.end() && unfit->row_offset == start) {
        ++unfit;
        TM_TRY(applier_.SetAside(roster_->CopyOf(*row.table), row));
      } else if (IsNotice(row.operation)) {
        version = nullptr;
        TM_TRY(roster_->Follow(row));
      } else {
        if (std::exchange(version, row.table) != row.table) copy = &roster_->CopyOf(*row.table);
        TM_TRY(applier_.Apply(*copy, row, batch.rows.packed().substr(start, offset - start)));
      }
    }
    return applier_.Relieve();
  }

  Status Flush(const std::stop_token& stop) override {
    warehouse_->stop = stop;
    return applier_.Settle();
  }

  // Each commit records its resolved timestamp.
  Status EmitResolved(Timestamp /*resolved*/, const ResolvedMessage& /*message_for*/,
                      const std::stop_token& /*stop*/) override {
    return {};
  }

  Status Commit(const std::string& checkpoint, Timestamp resolved, bool /*is_interim*/,
                const std::stop_token& stop) override {
    warehouse_->stop = stop;
    Journal::Record record{.commit = warehouse_->commit,
                           .checkpoint = checkpoint,
                           .resolved = resolved,
                           .newest = newest_,
                           .publishes = !resolved.is_zero() && newest_ <= resolved};
    std::map<TableName, double> written;
    for (const auto& [name, copy] : roster_->copies()) {
      record.tables.push_back(copy->state());
      for (const Entry& file : copy->state().stage.data)
        written[name] += DataWriter::Fullness(file, warehouse_->config);
    }
    const bool has_snapshots = record.publishes && !DueCopies().empty();
    TM_TRY(journal_->Save(record, record.publishes && !has_snapshots));
    if (has_snapshots) TM_TRY(Publish(resolved));
    ++warehouse_->commit;
    for (const auto& [name, copy] : roster_->copies()) {
      if (record.publishes) TM_TRY(Compact(*copy, written[name]));
      TM_TRY(ExpireIfDue(copy->table()));
    }
    return {};
  }

 private:
  std::vector<TableCopy*> DueCopies() const {
    std::vector<TableCopy*> due;
    for (const auto& [name, copy] : roster_->copies()) {
      if (copy->state().stage.is_due) due.push_back(copy.get());
    }
    return due;
  }

  Status ForEach(const std::vector<TableCopy*>& copies,
                 const std::function<Status(TableCopy&)>& work) {
    return warehouse_->storage.ForEach(copies.size(),
                                       [&](size_t index) { return work(*copies[index]); });
  }

  static Status Reload(TableCopy& copy) {
    TM_TRY(copy.table().Reload());
    return {};
  }

  Status Publish(Timestamp resolved) {
    if (warehouse_->catalog->has_transactions()) {
      TM_TRY(PublishTogether(DueCopies(), resolved));
    } else {
      TM_TRY(ForEach(DueCopies(),
                     [&](TableCopy& copy) { return PublishTogether({&copy}, resolved); }));
    }
    TM_TRY(journal_->MarkShown(resolved));
    return roster_->Prune();
  }

  // Whatever the catalog answers, only the tables tell what has been committed.
  Status PublishTogether(std::vector<TableCopy*> copies, Timestamp resolved) {
    Catalog& catalog = *warehouse_->catalog;
    bool is_stale = warehouse_->shard.has_value();  // The other shards commit too.
    Status outcome;
    for (CommitTries tries;; is_stale = true) {
      if (is_stale) TM_TRY(ForEach(copies, Reload));
      std::vector<TableCopy*> left;
      for (TableCopy* copy : copies) {
        TM_ASSIGN(const bool is_done, copy->Confirm(resolved));
        if (!is_done) left.push_back(copy);
      }
      if (left.empty()) return {};
      copies = std::move(left);
      std::vector<Change> changes;
      const auto prepare = [&](TableCopy& copy) -> Status {
        TM_ASSIGN(auto change, copy.Prepare(resolved, !catalog.has_transactions()));
        if (change) changes.push_back(*std::move(change));
        return {};
      };
      TM_TRY(ForEach(copies, prepare));
      if (!changes.empty()) outcome = catalog.Commit(changes);
      TM_TRY(tries.Again(outcome, warehouse_->stop));
    }
  }

  // A failed expiry is only logged, and the feed goes on.
  Status ExpireIfDue(Table& table) {
    const int64_t now = NowMillis();
    const int64_t retention = RetentionMillis(table);
    const int64_t pause = retention / kExpiriesPerRetention;
    const Metadata& metadata = table.metadata();
    const bool has_old = metadata.oldest_millis < now - retention;
    auto& [due, sequence] =
        expiries_.try_emplace(table.name(), has_old ? now : now + pause, 0).first->second;
    // Another engine may expire the snapshots sooner, and leave the garbage.
    if (now < due || (!has_old && sequence == metadata.last_sequence)) return {};
    due = now + pause;
    sequence = metadata.last_sequence;
    Status expired = Expire(table);
    if (expired || expired.error().stopped()) return expired;
    LogWarning(expired.error().In("cannot expire snapshots of " + table.name().ToString()));
    // The load that failed may have shown a table that the feed must not write to.
    TM_TRY(table.Reload());
    return {};
  }

  const SinkContext context_;
  const std::unique_ptr<Warehouse> warehouse_;
  std::optional<Journal> journal_;
  std::optional<Journal::Record> recovered_;
  std::optional<KeyIndex> index_;
  Applier applier_{*warehouse_, context_};
  std::optional<Roster> roster_;
  RowReader reader_;
  Timestamp newest_;
  // When each table's next expiry is due, and its last sequence number at the one before.
  std::map<TableName, std::pair<int64_t, int64_t>> expiries_;
};

}  // namespace
}  // namespace iceberg

Result<std::unique_ptr<Sink>> OpenIcebergSink(const Uri& uri, const SinkContext& context,
                                              const std::stop_token& stop) {
  TM_ASSIGN(auto warehouse, iceberg::Warehouse::Open(uri, context.spill, false, stop));
  return std::make_unique<iceberg::IcebergSink>(std::move(warehouse), context);
}

}  // namespace tidemark
