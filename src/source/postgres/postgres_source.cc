#include "source/postgres/postgres_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/log.h"
#include "source/postgres/admin/retarget.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/catalog/description.h"
#include "source/postgres/catalog/sessions.h"
#include "source/postgres/scan/snapshot_scan.h"
#include "source/postgres/stream/follower.h"
#include "source/postgres/stream/gap.h"
#include "source/postgres/stream/promotion.h"
#include "source/postgres/stream/standbys.h"

namespace tidemark::pg {
namespace {

using Mode = Connection::Mode;

class PostgresSource final : public Source {
 public:
  explicit PostgresSource(Config config) : config_(std::move(config)) {}

  Result<std::string> Connect(const std::stop_token& stop) override {
    TM_TRY(CheckSourceSyntax(config_.source));
    TM_ASSIGN(Connection connection, config_.Connect(Mode::kSql, stop));
    catalog_ = std::make_unique<Connection>(std::move(connection));
    // End the sessions of the feed's last owner: a frozen worker keeps the slot, and perhaps a
    // scan's snapshot and locks.
    if (config_.options.needs.fencing) TM_TRY(catalog_->TerminateMarked(config_.own_name()));
    TM_ASSIGN(const Rows identity, catalog_->Query(R"(
        SELECT format('database %s of PostgreSQL system %s', oid, system_identifier)
        FROM pg_database, pg_control_system() WHERE datname = current_database())"));
    return identity.Text(0, 0);
  }

  Result<std::vector<FeedTable>> Prepare(const Checkpoint& from,
                                         const std::stop_token& stop) override {
    catalog_->set_stop(stop);
    from_ = from;
    from_.source_state.clear();
    promotions_.Load(from.source_state);
    if (resumes()) {
      if (catalog_->is_standby()) {
        return Error{"SOURCE is a standby", "promote it, or name the primary in SOURCE too",
                     Retry::kWithBackoff};
      }
      TM_ASSIGN(described_, GetCatalog(from.source_state));
      TM_ASSIGN(position_, GetPosition(from.source_state));
      saved_ = from.source_state;
      TM_ASSIGN(const auto warnings, InspectSettings(*catalog_));
      Warn(warnings);
    } else {
      TM_TRY(PrepareNew());
    }
    return FeedTablesOf(described_);
  }

  Result<std::vector<FeedTable>> TablesAt(const Checkpoint& checkpoint) override {
    TM_ASSIGN(const FeedCatalog catalog, GetCatalog(checkpoint.source_state));
    return FeedTablesOf(catalog);
  }

  Result<SourceSchema> Describe() override {
    SourceSchema schema;
    TM_ASSIGN(schema.instance, catalog_->Instance());
    schema.version = fmt::format("{}.{}", catalog_->server_version() / 10000,
                                 catalog_->server_version() % 10000);
    TypeCatalog types(*catalog_);
    for (const auto& [root, table] : described_.tables) {
      TM_ASSIGN(schema.tables.emplace_back(), WithTypes(table.shape, types));
      if (config_.options.needs.collations) TM_TRY(ReadCollations(*catalog_, schema.tables.back()));
      const bool owes_scan = resumes() ? std::ranges::any_of(table.leaves, &WatchedLeaf::owes_scan)
                                       : config_.options.initial_scan != InitialScan::kNo;
      if (!owes_scan) schema.needs_no_scan.insert(root);
      if (owes_scan && std::ranges::all_of(table.leaves, &WatchedLeaf::is_skipped))
        schema.skipped_until_scan.insert(root);
    }
    TM_ASSIGN(schema.money_sample, catalog_->MoneySample());
    schema.would_watch = std::bind_front(&Targets::MatchesPattern, config_.targets);
    return schema;
  }

  Result<Checkpoint> Retarget(const Checkpoint& from, const Retargeting& change,
                              const std::stop_token& stop) override {
    catalog_->set_stop(stop);
    return pg::Retarget(*catalog_, config_, from, change);
  }

  void Narrow() override {
    if (!config_.owns_publication()) return;
    const auto found = UnpublishOthers(*catalog_, config_.publication(), RelationsOf(described_));
    if (found != false) described_.streams_only_own = false;
    if (found || found.error().stopped()) return;
    LogWarning(found.error().In("a dropped table stays published until the feed next starts"));
  }

  Status ClaimOutput(const std::string& output) override {
    output_ = output;
    TM_ASSIGN(const auto rival, FindOtherWriter(*catalog_, config_.publication(), output));
    if (!rival) return {};
    return Error{fmt::format("the feed with the slot {} writes to the same directory", *rival),
                 "give this one a directory of its own, or end that one with tidemark drop or "
                 "CANCEL JOB"};
  }

  void SetTopicsRemovedWhole(const std::set<std::string>& topics) override {
    config_.whole_topics = topics;
  }

  void SetCopyReader(const std::shared_ptr<CopyReader>& reader) override {
    config_.copy_reader = reader;
  }

  Span Watched() const override { return NodeSpan(); }

  Status Run(EventWriter& out, const std::stop_token& stop) override {
    ChildStop running(stop);
    catalog_->set_stop(running.token());
    Status status = config_.streams() ? Stream(out, running) : ScanOnly(out, running.token());
    const std::optional<Error> heartbeat_failure =
        heartbeat_ ? heartbeat_->failure() : std::nullopt;
    heartbeat_.reset();
    if (!status && status.error().stopped() && heartbeat_failure) return *heartbeat_failure;
    if (!status && status.error().is_permanent()) LeaveTablesWritable(stop);
    return status;
  }

  void Release(const Checkpoint& saved) override {
    if (const auto position = GetPosition(saved.source_state)) confirmation_.Raise(position->lsn);
  }

  SourceState StateAtRest() override { return promotions_.StateAtRest(); }

  Status Drop(const std::stop_token& stop) override {
    catalog_->set_stop(stop);
    if (config_.owns_slot()) {
      TM_ASSIGN(const bool existed, DropSlot(*catalog_, config_.slot(), true));
      if (existed && !config_.temporary) LogInfo("dropped the slot {}", config_.slot());
    } else if (config_.streams()) {
      LogWarning(
          "the slot {0} was taken over, so it stays, and keeps the server's log until you "
          "read it or run SELECT pg_drop_replication_slot('{0}');",
          config_.slot());
    }
    if (config_.owns_publication()) {
      TM_ASSIGN(const bool existed, DropPublication(*catalog_, config_.publication()));
      if (existed && !config_.temporary) {
        LogInfo("dropped the publication {}", config_.publication());
      }
    }
    return {};
  }

 private:
  // A scan-only feed cannot account for what changed between two attempts, so it starts over.
  bool resumes() const { return !from_.start.is_zero() && config_.streams(); }

  void TakeTables() {
    tables_ = std::make_unique<TableSet>(*catalog_, std::move(described_),
                                         config_.options.needs.collations);
  }

  void Warn(const std::vector<Error>& warnings) const {
    if (!config_.logs_warnings) return;
    for (const Error& warning : warnings) LogWarning(warning);
  }

  // Unpublishes the tables that have lost their replica identity. The feed may have failed on such
  // a table before the heartbeat's thread could unpublish it.
  void LeaveTablesWritable(const std::stop_token& stop) const {
    if (!config_.owns_publication()) return;
    auto connection = Connection::Open(config_.source, Mode::kSql, stop);
    const auto done =
        connection ? UnpublishUnsafe(*connection, config_.publication()) : connection.error();
    if (!done) LogWarning(done.error().In("cannot check the published tables"));
  }

  Status PrepareNew() {
    TM_ASSIGN(const Inspection inspection, InspectNewFeed(*catalog_, config_));
    const auto& [problems, warnings, omissions, hints] = inspection.findings;
    if (!problems.empty()) {
      Error first = problems.front();
      if (problems.size() > 1) {
        first.cause += fmt::format(" (tidemark check lists this and {} more)", problems.size() - 1);
      }
      return first;
    }
    Warn(warnings);
    Warn(omissions);
    if (config_.table_status != nullptr) config_.table_status->SetWarnings(inspection.skipped);
    TM_ASSIGN(described_, DescribeNewFeed(*catalog_, config_, inspection));
    return {};
  }

  Status ScanOnly(EventWriter& out, const std::stop_token& stop) {
    TakeTables();
    // Read the tables' types first: behind a pooler, the scan may hold the only connection.
    for (const auto& [root, table] : tables_->catalog().tables) TM_TRY(tables_->Latest(root));
    TM_ASSIGN(const auto scan, SnapshotScan::Open(config_, "", *tables_, stop));
    TM_ASSIGN(const Timestamp now, scan->ServerTime());
    const Timestamp timestamp =
        std::max({now, from_.start.Next(), from_.frontier.Next(), config_.not_before.Next()});
    TM_TRY(out.Push({.progress = {.start = timestamp, .save_now = true}}, stop));
    TM_TRY(scan->Run({{}, timestamp}, *catalog_, out, *config_.scan_progress));
    return out.Push({.progress = {.resolved = {{NodeSpan(), timestamp}}}}, stop);
  }

  Status Stream(EventWriter& out, ChildStop& running) {
    const std::stop_token stop = running.token();
    TM_ASSIGN(Connection replication, OpenReplication(config_, *catalog_));
    TM_TRY(DropOrphanPublications(*catalog_));
    std::unique_ptr<SnapshotScan> scan;
    if (resumes()) {
      TM_TRY(Resume(replication, out));
    } else {
      TM_ASSIGN(scan, Create(replication, out));
    }

    heartbeat_ =
        std::make_unique<Heartbeat>(config_, promotions_, stop, [&running] { running.Stop(); });
    TM_ASSIGN(Follower::Start start, FollowerStart());
    // The stream is opened before the first scan, and left unread, so that the slot is not idle.
    LogStream stream(config_, *catalog_, confirmation_);
    TM_TRY(stream.Start(std::move(replication), position_.lsn));
    if (scan != nullptr) {
      TM_ASSIGN(start.finished,
                scan->Run({position_.lsn, from_.start}, *catalog_, out, *config_.scan_progress));
      TM_TRY(Save({}, out));
      heartbeat_->Hasten();
    }
    return Follower({config_, *catalog_, *tables_, stream, *heartbeat_, promotions_, out},
                    std::move(start))
        .Run();
  }

  Result<Follower::Start> FollowerStart() {
    const SourceState saved = std::exchange(saved_, {});
    Follower::Start start{from_.start, position_, OwedKeys(saved)};
    TM_ASSIGN(start.places, GetScanPlaces(saved));
    start.last_rescan = LastRescanIn(saved);
    start.finished = from_.ahead;
    TM_ASSIGN(const auto writers, FindWriters(*catalog_, RelationsOf(tables_->catalog())));
    for (const Writer& writer : writers) {
      if (!writer.is_idle && MayBeUnseen(saved, writer.xid))
        start.suspects.push_back({writer.xid, tables_->Find(writer.relation)->root()});
    }
    return start;
  }

  Status Resume(Connection& replication, EventWriter& out) {
    TM_ASSIGN(const Standbys standbys, ReadStandbys(*catalog_, config_.slot()));
    if (standbys.conflict) return *standbys.conflict;
    Narrow();
    TM_TRY(RecordOutput());
    TakeTables();
    tables_->EditHeader();  // Narrow may have changed the head, so have it saved.
    // Release 0.1.0 fetched no omitted value during a scan, so its finished pieces do not count.
    if (!TracksUnseen(saved_) && config_.options.unchanged_values == UnchangedValues::kOmit) {
      for (const Oid leaf : tables_->LeavesToScan()) {
        auto& leaves = tables_->Edit(tables_->Find(leaf)->root()).leaves;
        std::ranges::find(leaves, leaf, &WatchedLeaf::oid)->scan =
            ++tables_->EditHeader().last_scan;
      }
    }
    TM_ASSIGN(auto gap, FindGap(*catalog_, config_, position_));
    TM_ASSIGN(const auto promotion, WatchPromotions(replication));
    if (!gap) gap = promotion;
    if (const std::string& cause = tables_->catalog().undecodable; !gap && !cause.empty())
      gap = cause;
    promotions_.Note(standbys);
    TM_TRY(gap ? StartOver(*gap, replication, out) : Save({}, out));
    confirmation_.Raise(position_.lsn);
    return {};
  }

  // Returns the gap that a promotion may have left. There can be none with atomic delivery, where
  // no consumer has a row past the last checkpoint, or for a temporary feed, which never resumes.
  Result<std::optional<std::string>> WatchPromotions(Connection& replication) {
    if (config_.options.needs.atomic_delivery || config_.temporary)
      return std::optional<std::string>();
    return promotions_.Start(replication);
  }

  Status RecordOutput() {
    if (output_.empty() || !config_.owns_publication()) return {};
    return NoteOutput(*catalog_, config_.publication(), output_);
  }

  // After a crash in this function, the new slot does not fit the old checkpoint, so the next
  // attempt finds a gap again.
  Status StartOver(const std::string& gap, Connection& replication, EventWriter& out) {
    if (config_.options.on_gap == OnGap::kFail) return GapError(gap, config_);
    // Do not evict the slot's reader, which may be a newer copy of this feed.
    TM_TRY(DropSlot(*catalog_, config_.slot(), false));
    LogWarning("{}, so each table starts over", gap);
    TM_ASSIGN(const NewSlot slot, CreateSlot(replication, *catalog_, config_.slot(), false));
    TM_ASSIGN(const Timestamp now, replication.ServerTime());
    position_ = {slot.consistent_point, std::max(now, position_.clock.Next().Next())};
    tables_->EditHeader().pending.reset();
    tables_->EditHeader().undecodable.clear();
    for (const auto& [root, known] : tables_->catalog().tables) {
      tables_->Edit(root).Apply(TableEvent::kGapReached);
    }
    Progress progress;
    PutPosition(position_, progress.state);
    return Save(std::move(progress), out);
  }

  // Creates the feed at the server. Returns the initial scan, if that can use the new slot's
  // snapshot.
  Result<std::unique_ptr<SnapshotScan>> Create(Connection& replication, EventWriter& out) {
    TM_TRY(WatchPromotions(replication));
    TM_TRY(SetUpPublication(replication));
    TakeTables();
    std::unique_ptr<SnapshotScan> scan;
    if (config_.owns_slot()) {
      TM_ASSIGN(const NewSlot slot,
                CreateSlot(replication, *catalog_, config_.slot(), config_.temporary));
      if (!tables_->LeavesToScan().empty()) {
        TM_ASSIGN(scan, SnapshotScan::Open(config_, slot.snapshot, *tables_, catalog_->stop()));
      }
      // Ask on the replication connection, since a command there also ends the snapshot's export,
      // which holds back vacuum.
      TM_ASSIGN(from_.start, replication.ServerTime());
      position_.lsn = slot.consistent_point;
    } else {
      TM_ASSIGN(from_.start, OldestCommitTime(*catalog_, config_.slot(), config_.publication()));
      TM_ASSIGN(const auto slot, ReadSlot(*catalog_, config_.slot()));
      position_.lsn = slot.value_or(SlotInfo{}).confirmed;
    }
    position_.clock = from_.start = std::max(from_.start, config_.not_before.Next());
    if (scan != nullptr && config_.options.end_time && *config_.options.end_time <= from_.start) {
      return Error{"end_time has passed while the feed was being created", "choose a later one"};
    }
    TM_ASSIGN(const Standbys standbys, ReadStandbys(*catalog_, config_.slot()));
    promotions_.Note(standbys);
    Progress created{.start = from_.start};
    PutUnseen(kAllXids, created.state);
    PutPosition(position_, created.state);
    tables_->PutChanges(created.state, true);
    TM_TRY(Save(std::move(created), out));
    return scan;
  }

  // The publication is created before the slot, which cannot read changes from before the
  // publication existed.
  Status SetUpPublication(Connection& replication) {
    const std::string name = config_.publication();
    // An attempt that died before its first checkpoint may have left a slot or a publication. It
    // has sent nothing, so both can be dropped.
    if (config_.owns_slot()) TM_TRY(DropSlot(*catalog_, config_.slot(), true));
    if (config_.owns_publication()) {
      TM_TRY(DropPublication(*catalog_, name));
      if (config_.temporary) TM_TRY(HoldTailPublication(replication, name));
      TM_TRY(CreatePublication(*catalog_, name));
      TM_TRY(RecordOutput());
    }
    TM_ASSIGN(const auto publication, ReadPublication(*catalog_, name));
    if (publication) described_.publication = publication->edition;
    std::vector<WatchedTable*> tables;
    for (auto& [root, table] : described_.tables) tables.push_back(&table);
    Status published = PublishTables(*catalog_, config_, tables);
    if (!published && config_.owns_publication()) (void)DropPublication(*catalog_, name);
    return published;
  }

  Status Save(Progress progress, EventWriter& out) {
    tables_->PutChanges(progress.state);
    promotions_.PutChanges(progress.state);
    progress.save_now = true;
    return out.Push({.progress = std::move(progress)}, catalog_->stop());
  }

  Config config_;  // Does not change once Run has begun.
  std::string output_;

  Confirmation confirmation_;
  PromotionWatch promotions_;
  std::unique_ptr<Connection> catalog_;

  // Set by Prepare.
  Checkpoint from_;
  Position position_;
  SourceState saved_;      // Run takes the state of the scans from this.
  FeedCatalog described_;  // Run moves this into `tables_`.

  std::unique_ptr<TableSet> tables_;  // Outlasts Run, since rows point to its versions.
  std::unique_ptr<Heartbeat> heartbeat_;
};

}  // namespace

std::unique_ptr<Source> MakeSource(Config config) {
  return std::make_unique<PostgresSource>(std::move(config));
}

}  // namespace tidemark::pg
