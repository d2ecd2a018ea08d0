#include "source/postgres/postgres_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/background.h"
#include "base/log.h"
#include "pg/query_batch.h"
#include "source/postgres/admin/retarget.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/capture/gap.h"
#include "source/postgres/catalog/description.h"
#include "source/postgres/catalog/feed_rules.h"
#include "source/postgres/catalog/sessions.h"
#include "source/postgres/cursor.h"
#include "source/postgres/opening.h"
#include "source/postgres/scan/sample.h"
#include "source/postgres/scan/snapshot_scan.h"
#include "source/postgres/stream/follower.h"

namespace tidemark::pg {
namespace {

// Marks a feed as running, for as long as it lives.
class Attendance {
 public:
  Attendance(const Seat& seat, const Config& config) : member_(seat.member) {
    member_->Edit([&](Member::State& state) {
      state.job_id = config.job_id;
      state.is_attached = true;
      state.heartbeat_interval = config.heartbeat_interval;
      state.end_time = config.options.end_time;
    });
  }
  Attendance(const Attendance&) = delete;
  ~Attendance() {
    member_->Edit([](Member::State& state) { state.is_attached = false; });
  }

 private:
  const std::shared_ptr<Member> member_;
};

class PostgresSource final : public Source {
 public:
  PostgresSource(Config config, Captures& captures)
      : config_(std::move(config)), captures_(captures) {}
  ~PostgresSource() override {
    if (!config_.is_durable && seat_.member != nullptr) captures_.Withdraw(config_.feed_id);
  }

  Result<std::string> Connect(const std::stop_token& stop) override {
    TM_TRY(CheckSourceSyntax(config_.source));
    TM_TRY(captures_.Load());
    config_.pool = config_.mark.empty() ? captures_.SharedPool()
                                        : std::make_shared<Pool>(config_.source, config_.mark);
    TM_ASSIGN(Connection connection, config_.pool->Connect(PoolUse::kQuery, stop));
    catalog_ = std::make_unique<Connection>(std::move(connection));
    // End the sessions of the feed's last owner: a frozen worker keeps the slot, and perhaps a
    // scan's snapshot and locks.
    if (!config_.mark.empty()) TM_TRY(catalog_->TerminateMarked(config_.mark));
    TM_ASSIGN(identity_, ReadIdentity(*catalog_));
    // Start the capture now, so that it need not wait until the feed's sink is open.
    captures_.StartFor(config_.feed_id, identity_);
    return identity_;
  }

  Result<std::vector<FeedTable>> Prepare(const Checkpoint& from,
                                         const std::stop_token& stop) override {
    catalog_->set_stop(stop);
    from_ = from;
    promotions_.Load(from.source_state);
    TM_TRY(captures_.Keep(config_, identity_, from));
    captures_.Name(config_, !resumes());
    if (resumes()) {
      TM_TRY(RefuseStandby(*catalog_));
      TM_ASSIGN(described_, GetCatalog(from.source_state));
      TM_ASSIGN(const auto warnings, InspectSettings(*catalog_));
      Warn(warnings);
      TM_TRY(CheckReleasedQuery(*catalog_, config_, described_));
    } else if (config_.options.cursor) {
      const std::shared_ptr<Capture> capture = captures_.FindOpen(config_);
      TM_ASSIGN(CursorStart start, StartAtCursor(capture.get(), *catalog_, config_));
      described_ = std::move(start.catalog);
    } else {
      TM_TRY(PrepareNew());
    }
    if (!resumes()) {
      TM_ASSIGN(excluded_, BindNewFeed(*catalog_, config_, described_));
      TM_TRY(ChooseTopics());
    }
    config_.routes_partitions = described_.routes_partitions;
    if (config_.options.marks_transactions) {
      TM_ASSIGN(const Rows database, catalog_->Query("SELECT current_database()"));
      described_.database = database.Text(0, 0);
    }
    return FeedTablesOf(described_);
  }

  Result<std::vector<FeedTable>> TablesAt(const Checkpoint& checkpoint) override {
    TM_ASSIGN(const FeedCatalog catalog, GetCatalog(checkpoint.source_state));
    return FeedTablesOf(catalog);
  }

  Result<SourceSchema> Describe() override {
    SourceSchema schema{.excluded = excluded_};
    TypeCatalog types(*catalog_);
    QueryBatch batch(*catalog_);
    batch.Add(schema.instance, [&] { return catalog_->Instance(); });
    batch.Add(schema.money_sample, [&] { return catalog_->MoneySample(); });
    batch.Add([&] { return types.Load(BuiltInTypesOf(described_)); });
    TM_TRY(batch.Run());
    schema.version = fmt::format("{}.{}", catalog_->server_version() / 10000,
                                 catalog_->server_version() % 10000);
    for (const auto& [root, table] : described_.tables) {
      TM_ASSIGN(auto subject, SubjectOf(*catalog_, config_, described_, types, table.shape));
      schema.tables.push_back(described_.rules.Preview(config_.rules(), std::move(subject)));
      const bool owes_scan =
          resumes() ? table.has_leaf_to_scan() : config_.options.initial_scan != InitialScan::kNo;
      if (!owes_scan) schema.needs_no_scan.insert(root);
      if (owes_scan && table.skips_all_leaves()) schema.skipped_until_scan.insert(root);
      for (const WatchedLeaf& leaf : table.leaves) {
        if (described_.routes_partitions && table.partitioned)
          schema.partition_topics.push_back(
              config_.options.topics.Of({table.shape.path.database, leaf.schema, leaf.name}));
      }
    }
    if (config_.options.marks_transactions)
      schema.transaction_topic = config_.options.topics.OfTransactions(described_.database);
    schema.catalog = config_.pool;
    schema.has_rules =
        config_.rules().any() ||
        std::ranges::any_of(schema.tables, [](const auto& table) { return table.plan != nullptr; });
    schema.would_watch = std::bind_front(&Targets::MatchesPattern, config_.targets);
    return schema;
  }

  Result<RowBatch> Sample(uint32_t table_id, const std::stop_token& stop) override {
    catalog_->set_stop(stop);
    if (tables_ == nullptr) TakeTables();
    return SampleTable(*catalog_, config_, *tables_, table_id);
  }

  Result<Checkpoint> Retarget(const Checkpoint& from, const Retargeting& change,
                              const std::stop_token& stop) override {
    catalog_->set_stop(stop);
    TM_TRY(captures_.Keep(config_, identity_, from));
    TM_TRY(TakeSeat());
    return pg::Retarget(*catalog_, config_, from, change, seat_);
  }

  void Narrow() override {
    seat_.Claim(described_, InterestOf(config_, described_));
    Tidy();
  }

  Status ClaimOutput(const std::string& output) override {
    output_ = output;
    TM_ASSIGN(auto rival, FindOtherWriter(*catalog_, config_.publication, output));
    if (!rival) rival = captures_.FindOtherWriter(config_, output);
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

  // A new feed's first scan keeps one session to itself.
  void WarmUp() override {
    if (resumes() || !config_.streams() || config_.options.cursor || config_.joins_capture) return;
    warm_up_turn_ = captures_.TakeWarmUpTurn();
    if (warm_up_turn_ == nullptr) return;
    replication_.Start(
        [access = Access(config_)](const std::stop_token& stop) -> Result<Connection> {
          TM_ASSIGN(Connection catalog, access.pool->Connect(PoolUse::kQuery, stop));
          return OpenReplication(access, catalog);
        });
    second_session_.Start([pool = config_.pool](const std::stop_token& stop) {
      return pool->OpenSecond(stop).map([] { return true; });
    });
  }

  Span Watched() const override { return NodeSpan(); }

  Status Run(EventWriter& out, const std::stop_token& stop) override {
    catalog_->set_stop(stop);
    if (!config_.streams()) return ScanOnly(out, stop);
    TM_TRY(resumes() ? TakeSeat() : TakeNewSeat());
    const ChildStop running(stop, seat_.moved);
    catalog_->set_stop(running.token());
    Status status = Stream(out);
    if (status) return status;
    Error& error = status.error();
    if (error.kind == ErrorKind::kGap) error = GapError(error.cause, config_);
    if (error.is_permanent()) LeaveTablesWritable(stop);
    if (!error.stopped() || stop.stop_requested()) return status;
    if (config_.is_durable)
      return Error{"it has been moved", "", Retry::kWithBackoff, ErrorKind::kRecycle};
    return Error{"this feed has fallen so far behind that the change log is full",
                 "read it faster, or raise --max-log"};
  }

  void Release(const Checkpoint& saved) override {
    const auto position = GetPosition(saved.source_state);
    if (!position || seat_.member == nullptr) return;
    seat_.member->Edit([&](Member::State& state) {
      if (state.checkpoint && state.checkpoint->lsn <= position->lsn) state.checkpoint = *position;
    });
    seat_.capture->NoteProgress();
  }

  SourceState StateAtRest() override { return promotions_.StateAtRest(); }

  Status Drop(const std::stop_token& stop) override {
    catalog_->set_stop(stop);
    captures_.Name(config_, false);
    TM_ASSIGN(const bool is_listed, captures_.Leave(config_, *catalog_));
    if (is_listed) return {};
    const CaptureNames own = config_.OwnNames();
    if (config_.owns_slot) {
      TM_ASSIGN(const bool existed, DropSlot(*catalog_, own.slot, true));
      if (existed && !config_.temporary) LogInfo("dropped the slot {}", own.slot);
    } else if (config_.streams()) {
      LogWarning(
          "the slot {0} was taken over, so it stays, and keeps the server's log until you "
          "read it or run SELECT pg_drop_replication_slot('{0}');",
          own.slot);
    }
    if (config_.owns_publication) {
      TM_ASSIGN(const bool existed, DropPublication(*catalog_, own.publication));
      if (existed && !config_.temporary) {
        LogInfo("dropped the publication {}", own.publication);
      }
    }
    return {};
  }

 private:
  // A scan-only feed cannot account for what changed between two attempts, so it starts over.
  bool resumes() const { return !from_.start.is_zero() && config_.streams(); }

  bool publishes_inserts() const {
    return config_.owns_publication && config_.options.keyless == Keyless::kInserts;
  }

  Status TakeSeat() {
    TM_ASSIGN(seat_, captures_.Enter(config_, identity_));
    config_.slot = seat_.capture->access().slot;
    config_.publication = seat_.capture->access().publication;
    return {};
  }

  // A capture whose publication is gone or altered can serve no new feed. Nor can it gain the
  // second publication, which its slot would have to see in all its backlog.
  Status TakeNewSeat() {
    TM_TRY(TakeSeat());
    if (config_.options.cursor || !seat_.capture->has_begun()) return {};
    TM_ASSIGN(const auto publication, ReadPublication(*catalog_, config_.publication));
    const std::optional<Error> failure = seat_.capture->failure();
    TM_ASSIGN(const auto second,
              ReadPublication(*catalog_, InsertsPublicationOf(config_.publication)));
    const bool is_sound = publication && (second || !publishes_inserts()) &&
                          publication->publishes_everything &&
                          !(config_.owns_publication && publication->via_root) &&
                          publication->with_stored_generated == described_.with_stored_generated;
    if (is_sound && (!failure || failure->retry != Retry::kNever)) return {};
    captures_.Close(*seat_.capture, config_.feed_id);
    return TakeSeat();
  }

  void Tidy() {
    if (!config_.owns_publication) return;
    const auto found = seat_.capture->options().publication->Tidy(*catalog_);
    if (found != false) described_.streams_only_own = false;
    if (found || found.error().stopped()) return;
    LogWarning(found.error().In("a dropped table stays published for now"));
  }

  void TakeTables() {
    tables_ = std::make_unique<TableSet>(*catalog_, config_, std::move(described_));
  }

  void Warn(const std::vector<Error>& warnings) const {
    if (!config_.logs_warnings) return;
    for (const Error& warning : warnings) LogWarning(warning);
  }

  // Unpublishes the tables that have lost their replica identity. The feed may have failed on such
  // a table before its capture could unpublish it.
  void LeaveTablesWritable(const std::stop_token& stop) const {
    if (!config_.owns_publication) return;
    Connection connection = config_.pool->Attach(PoolUse::kQuery, stop);
    const auto done = UnpublishUnsafe(connection, config_.publication);
    if (!done) LogWarning(done.error().In("cannot check the published tables"));
  }

  // The consumers of a slot that is taken over have had the topics that its publication gives.
  Status ChooseTopics() {
    const SourceOptions& options = config_.options;
    described_.routes_partitions = options.partition_topics == true;
    if (options.partition_topics || options.slot.empty() || !options.needs.takes_partition_topics)
      return {};
    TM_ASSIGN(const auto publication, ReadPublication(*catalog_, options.publication));
    described_.routes_partitions = publication && !publication->via_root;
    return {};
  }

  Status PrepareNew() {
    TM_ASSIGN(const Inspection inspection, InspectNewFeed(*catalog_, config_));
    const auto& [problems, warnings, omissions, hints, outflow] = inspection.findings;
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
    TM_ASSIGN(const auto scan, SnapshotScan::Open(config_, *tables_, stop));
    TM_ASSIGN(const Timestamp now, scan->ServerTime());
    const Timestamp timestamp =
        std::max({now, from_.start.Next(), from_.frontier.Next(), config_.not_before.Next()});
    TM_TRY(out.Push({.progress = {.start = timestamp, .save_now = true}}, stop));
    TM_TRY(scan->Run({{}, timestamp}, out, *config_.scan_progress));
    return out.Push({.progress = {.resolved = {{NodeSpan(), timestamp}}}}, stop);
  }

  Status Stream(EventWriter& out) {
    const Attendance attendance(seat_, config_);
    TM_TRY(DropOrphanPublications(*catalog_));
    LogReader at_cursor;
    std::optional<Connection> replication;
    if (resumes()) {
      TM_TRY(Rejoin());
    } else if (config_.options.cursor) {
      // Once the tables are claimed, the log cannot lose them.
      seat_.Claim(described_, InterestOf(config_, described_));
      TM_ASSIGN(CursorStart start, StartAtCursor(seat_.capture.get(), *catalog_, config_));
      at_cursor = std::move(start.reader);
    } else {
      TM_ASSIGN(replication, Publish());
    }
    TM_TRY(RecordOutput());
    TakeTables();

    Opening opening({config_, *catalog_, seat_, *tables_, promotions_, out});
    if (resumes()) {
      RescanUnfetched();
      TM_TRY(opening.Resume(from_));
    } else {
      TM_TRY(at_cursor ? opening.CreateAtCursor(std::move(at_cursor))
                       : opening.Create(std::move(replication)));
    }
    TM_ASSIGN(Follower::Start start, FollowerStart(opening));
    if (!resumes()) {
      TM_ASSIGN(start.finished, opening.ScanFirst());
    }
    return Follower({config_, *catalog_, *tables_, seat_, opening.log(), promotions_, out},
                    std::move(start))
        .Run();
  }

  Result<Follower::Start> FollowerStart(const Opening& opening) {
    const SourceState saved = std::exchange(from_.source_state, {});
    Follower::Start start{opening.start(), opening.position(), opening.seen(), OwedKeys(saved)};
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

  Status Rejoin() {
    seat_.Claim(described_, InterestOf(config_, described_));
    // Tidying may wait for locks. A feed that shares its publication does not wait for other feeds'
    // tables, and leaves the tidying to the background.
    if (seat_.capture->options().publication->feed_count() == 1) Tidy();
    TM_ASSIGN(const Position checkpoint, GetPosition(from_.source_state));
    seat_.member->Edit([&](Member::State& state) {
      state.checkpoint = checkpoint;
      state.streams_only_own = described_.streams_only_own;
    });
    return {};
  }

  // Release 0.1.0 fetched no omitted value during a scan, so its finished pieces do not count.
  void RescanUnfetched() {
    if (TracksUnseen(from_.source_state) ||
        config_.options.unchanged_values != UnchangedValues::kOmit) {
      return;
    }
    for (const Oid leaf : tables_->LeavesToScan()) {
      auto& leaves = tables_->Edit(tables_->Find(leaf)->root()).leaves;
      std::ranges::find(leaves, leaf, &WatchedLeaf::oid)->scan = ++tables_->EditHeader().last_scan;
    }
  }

  Status RecordOutput() {
    if (output_.empty() || !config_.owns_publication) return {};
    TM_ASSIGN(const auto outputs, captures_.NoteOutput(config_, output_));
    return NoteOutputs(*catalog_, config_.publication, outputs);
  }

  // Publishes a new feed's tables. A new publication is created before its slot, which cannot read
  // changes from before the publication existed. Returns the connection for a new slot.
  Result<std::optional<Connection>> Publish() {
    seat_.Claim(described_, InterestOf(config_, described_));
    seat_.member->Edit([&](Member::State& state) {
      state.checkpoint.reset();
      state.streams_only_own = described_.streams_only_own;
    });
    std::optional<Connection> replication;
    if (replication_.is_busy()) {
      if (auto opened = replication_.Await(catalog_->stop())) replication = *std::move(opened);
    }
    if (seat_.capture->has_begun()) {
      replication.reset();
    } else {
      if (!replication) {
        TM_ASSIGN(replication, OpenReplication(config_, *catalog_));
      }
      replication->set_stop(catalog_->stop());
      if (config_.temporary && config_.owns_publication)
        TM_TRY(HoldTailPublication(*replication, config_.publication));
      // An attempt that died before its first checkpoint may have left a slot or a publication. It
      // has sent nothing, so both are replaced.
      if (config_.owns_publication)
        TM_TRY(seat_.capture->options().publication->Create(*catalog_, publishes_inserts()));
    }
    TM_ASSIGN(const auto publication, ReadPublication(*catalog_, config_.publication));
    if (publication) described_.publication = publication->edition;
    std::vector<WatchedTable*> tables;
    for (auto& [root, table] : described_.tables) tables.push_back(&table);
    TM_TRY(PublishTables(*catalog_, config_, tables));
    TM_ASSIGN(described_.described_at, ReadInsertPosition(*catalog_));
    if (std::exchange(warm_up_turn_, nullptr) == nullptr && !config_.temporary) replication.reset();
    return replication;
  }

  Config config_;  // Does not change once the feed has its seat.
  Captures& captures_;
  std::string identity_;
  std::string output_;
  PromotionWatch promotions_;
  std::unique_ptr<Connection> catalog_;

  // Set by Prepare.
  Checkpoint from_;
  FeedCatalog described_;  // Run moves this into `tables_`.
  std::vector<TablePath> excluded_;

  // Started by WarmUp.
  std::shared_ptr<void> warm_up_turn_;
  Background<Connection> replication_;
  Background<bool> second_session_;

  Seat seat_;                         // Outlasts Run, so that the last checkpoint is confirmed.
  std::unique_ptr<TableSet> tables_;  // Outlasts Run, since rows point to its versions.
};

}  // namespace

std::unique_ptr<Source> MakeSource(Config config, Captures& captures) {
  return std::make_unique<PostgresSource>(std::move(config), captures);
}

}  // namespace tidemark::pg
