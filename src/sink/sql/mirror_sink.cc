#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "pg/money.h"
#include "pg/query_batch.h"
#include "sink/checkpoint_splitter.h"
#include "sink/sql/applier.h"
#include "sink/sql/key_owners.h"
#include "sink/sql/mirror_reader.h"
#include "sink/sql/mirror_roster.h"
#include "sink/sql/mirror_state.h"
#include "sink/sql/sql_sinks.h"
#include "sink/sql/target.h"

namespace tidemark {
namespace mirror {
namespace {

// For an update that is set aside, since no later change would remove the row under its old key.
// Empty for any other row.
RowBatch DeleteOfOldKey(const Row& row) {
  RowBatch old;
  if (row.operation == Operation::kUpdate && row.before_table != nullptr)
    old.Append({.operation = Operation::kDelete, .table = row.table, .cells = row.before});
  return old;
}

// Past 64 savepoints in one transaction, each snapshot of the server's other sessions costs more.
constexpr size_t kSavepointsPerCommit = 50;
// One COPY goes on over batches up to this size, since the target is idle between two.
constexpr size_t kCopyBytes = 4 * kMiB;

Error HandedOver() {
  return {"the feed has been cut over", "", Retry::kNever, ErrorKind::kHandedOver};
}

Status CheckFullSchema(const SinkOptions& options, const Conditions& conditions) {
  if (options.is_sharded || options.is_scan_only) {
    return Error{"schema=full is for a feed of one database that goes on after its scan",
                 "remove it, and load pg_dump --schema-only into the target"};
  }
  if (conditions.triggers_are_off) return {};
  return Error{"schema=full makes foreign keys and triggers, which have to be off for the mirror",
               "GRANT SET ON PARAMETER session_replication_role to the sink's role"};
}

class MirrorSink final : public Sink, public CheckpointKeeper {
 public:
  MirrorSink(Uri uri, pg::Connection connection, Conditions conditions, ExistingRows existing_rows,
             SinkContext context)
      : uri_(std::move(uri)),
        connection_(std::move(connection)),
        context_(std::move(context)),
        conditions_(conditions),
        shared_(context_.options.is_sharded ? std::make_unique<SharedColumns>(connection_, feed_id_)
                                            : nullptr),
        applier_(connection_, conditions_, shared_.get()),
        roster_(connection_, context_.options, conditions_, existing_rows, feed_id_,
                shared_.get()) {
    if (shared_ != nullptr)
      owners_.emplace(connection_, applier_, feed_id_, context_.options.shard);
  }

  // The text has no address: the checkpoint in the target tells that database from any other, even
  // after a move.
  std::string Destination() const override { return "a mirror"; }
  CheckpointKeeper* keeper() override { return this; }
  std::shared_ptr<CopyReader> MakeCopyReader() const override {
    CopyFacts facts{uri_, conditions_, feed_id_, std::nullopt, is_full_schema()};
    if (owners_) facts.shard = context_.options.shard;
    if (follower_ && !facts.is_full && !owners_) facts.partitioned = follower_->partitioned();
    return mirror::MakeCopyReader(std::move(facts));
  }

  // The update waits for an earlier attempt's commit that is under way. The new owner then makes
  // any later commit of that attempt fail.
  Result<std::optional<std::string>> Recover(const std::string& feed_id,
                                             const std::stop_token& stop) override {
    connection_.set_stop(stop);
    if (context_.options.is_leased)
      TM_TRY(target::TakeOver(connection_, "mirror " + feed_id).map_error(target::AtTarget));
    const auto rows = connection_.Query(
        "UPDATE tidemark_mirror SET owner = CASE owner WHEN $3 THEN owner ELSE $2 END "
        "WHERE feed_id = $1 RETURNING checkpoint || checkpoint_rest, owner",
        {feed_id, owner_, kCutOverOwner});
    if (!rows && connection_.sqlstate() != "42P01") return target::AtTarget(rows.error());
    if (!rows || rows->size() == 0 || rows->IsNull(0, 0)) return std::optional<std::string>();
    if (rows->View(0, 1) == kCutOverOwner) return HandedOver();
    return std::optional(rows->Text(0, 0));
  }

  Status Start(const SinkRun& run, const std::stop_token& stop) override {
    connection_.set_stop(stop);
    feed_id_ = run.feed_id;
    return Prepare(run).map_error(target::AtTarget);
  }

  Status Emit(MessageBatch batch, const std::stop_token& stop) override {
    connection_.set_stop(stop);
    const RowBatch converted =
        source_currency_ ? pg::WithPlainAmounts(batch.rows, *source_currency_, currency_.point)
                         : RowBatch();
    ListRows(batch, source_currency_ ? converted : batch.rows);
    Reservation memory(*context_.spill.memory);  // Covers the statements' bytes, here and in libpq.
    memory.Resize(2 * batch.rows.size_bytes());
    TM_ASSIGN(const size_t loaded, Load(stop).map_error(target::AtTarget));
    const auto rest = Applier::PackedRows(rows_).subspan(loaded);
    if (rest.empty()) return {};
    if (!applier_.ContinuesCopy(rest)) {
      TM_TRY(Flush(stop));
      if (owners_ || !applier_.IsCopied(rest)) return Write(rest, stop);
      TM_TRY(Begin().map_error(target::AtTarget));
      ++savepoints_;
    }
    TM_TRY(applier_.Copy(rest).map_error(target::AtTarget));
    for (const std::string_view packed : rest) copied_.AppendPacked(packed);
    copied_memory_.Resize(copied_.size_bytes());
    return copied_.size_bytes() < kCopyBytes ? Status() : Flush(stop);
  }

  // Ends the open COPY, whose rows go the slower way if the target refuses one.
  Status Flush(const std::stop_token& stop) override {
    if (copied_.empty()) return {};
    connection_.set_stop(stop);
    const RowBatch copied = std::exchange(copied_, {});
    Status ended = applier_.EndCopy().map_error(target::AtTarget);
    copied_memory_.Resize(0);
    if (ended || ended.error().kind != ErrorKind::kUnfitRow) return ended;
    std::vector<std::string_view> rows;
    for (size_t offset = 0; offset < copied.size_bytes(); offset += rows.back().size())
      rows.push_back(copied.PackedAt(offset));
    return Write(rows, stop);
  }

  // Commit has already written the resolved timestamp to tidemark_mirror.
  Status EmitResolved(Timestamp /*resolved*/, const ResolvedMessage& /*message_for*/,
                      const std::stop_token& /*stop*/) override {
    return {};
  }

  Status Commit(const std::string& checkpoint, Timestamp resolved, bool is_interim,
                const std::stop_token& stop) override {
    connection_.set_stop(stop);
    if (loader_)
      TM_TRY(
          (resolved.is_zero() ? loader_->Commit(stop) : EndLoad(stop)).map_error(target::AtTarget));
    TM_TRY(Begin().map_error(target::AtTarget));
    const auto saved = Save(checkpoint, resolved);
    if (!saved) return target::AtTarget(saved.error());
    if (saved->size() == 0) {
      TM_ASSIGN(const pg::Rows ended,
                connection_.Query("SELECT FROM tidemark_mirror WHERE feed_id = $1 AND owner = $2",
                                  {feed_id_, kCutOverOwner}));
      if (ended.size() > 0 && has_writes_) {
        return Error{
            "the source has been written to after the cutover, and the copy lacks that",
            "compare the two with tidemark verify --wait 0; then resume the feed, and it ends"};
      }
      if (ended.size() > 0) return HandedOver();
      if (context_.options.is_leased) {  // The lease decides who goes on.
        return Error{"another worker has taken over this feed's row in tidemark_mirror", "",
                     Retry::kWithBackoff};
      }
      return Error{"another process has taken over this feed's row in tidemark_mirror",
                   "run the feed in one place only"};
    }
    if (follower_) TM_TRY(follower_->BeforeCommit(resolved, is_interim));
    savepoints_ = 0;
    applier_.ForgetChanges();
    is_in_transaction_ = has_writes_ = false;
    TM_TRY(connection_.Execute(is_interim ? "SET LOCAL synchronous_commit = off; COMMIT" : "COMMIT")
               .map_error(target::AtTarget));
    if (follower_) follower_->AfterCommit(resolved);
    return {};
  }

  bool is_full() const override {
    return applier_.has_busy_row() || savepoints_ >= kSavepointsPerCommit;
  }
  std::string place() const override { return "the target's table tidemark_mirror"; }

 private:
  // Fills `rows_` from `rows`, which are the rows of `batch` or their copies with plain amounts of
  // money. Unfit rows are left out, since they are dead letters already.
  void ListRows(const MessageBatch& batch, const RowBatch& rows) {
    rows_.clear();
    old_keys_.clear();
    auto unfit = batch.unfit.begin();
    for (size_t given = 0, offset = 0; offset < rows.size_bytes();) {
      const std::string_view packed = rows.PackedAt(offset);
      if (unfit != batch.unfit.end() && unfit->row_offset == given) {
        ++unfit;
        if (RowBatch old = DeleteOfOldKey(RowReader().Unpack(packed)); !old.empty())
          rows_.push_back(old_keys_.emplace_back(std::move(old)).packed());
      } else {
        rows_.push_back(packed);
      }
      offset += packed.size();
      given += batch.rows.PackedAt(given).size();
    }
  }

  Status Write(Applier::PackedRows rows, const std::stop_token& stop) {
    const auto apply = [&](Applier::PackedRows run) -> Status {
      ++savepoints_;
      return applier_.Apply(run).map_error(target::AtTarget);
    };
    const auto refuse = [&](std::string_view packed, Error reason) -> Status {
      RowReader reader;
      const Row& row = reader.Unpack(packed);
      Status mended = Mend(packed, std::move(reason));
      if (mended || mended.error().kind != ErrorKind::kUnfitRow) return mended;
      reason = mended.error();
      reason.remedy = "make the target take it";
      const std::string what =
          fmt::format("cannot apply key {} of {}", KeyLabel(row), row.table->topic);
      TM_TRY(context_.Refuse({packed, CellBytes(row), reason.In(what)}, stop));
      const RowBatch old = DeleteOfOldKey(row);
      return old.empty() ? Status() : apply(std::array{old.packed()});
    };
    for (auto rest = rows; !rest.empty();) {
      if (IsNotice(PackedOperationOf(rest.front()))) {
        TM_TRY(Follow(RowReader().Unpack(rest.front())).map_error(target::AtTarget));
        rest = rest.subspan(1);
        continue;
      }
      TM_TRY(Begin().map_error(target::AtTarget));
      TM_ASSIGN(const size_t count, applier_.CountRun(rest).map_error(target::AtTarget));
      if (owners_) TM_TRY(owners_->Take(rest.first(count)).map_error(target::AtTarget));
      TM_TRY(target::WriteOrRefuse(rest.first(count), apply, refuse));
      if (owners_) TM_TRY(owners_->Release().map_error(target::AtTarget));
      rest = rest.subspan(count);
    }
    return {};
  }

  // Gives the loader the first of `rows_` that it takes, and returns how many those are.
  Result<size_t> Load(const std::stop_token& stop) {
    if (rows_.empty() || !follower_) return 0;
    has_writes_ = true;
    TM_ASSIGN(const size_t loaded, loader_ ? loader_->Take(rows_, stop) : 0);
    if (loaded == rows_.size()) return loaded;
    if (loader_) TM_TRY(EndLoad(stop));
    follower_->NoteChanges();
    return loaded;
  }

  Status EndLoad(const std::stop_token& stop) {
    TM_TRY(loader_->Finish(stop));
    loader_.reset();
    return {};
  }

  Status Mend(std::string_view packed, Error refusal) {
    if (!follower_) return refusal;
    const TableVersion* table = PackedTableOf(packed);
    if (shared_ != nullptr) {
      TM_ASSIGN(const TableVersion named, shared_->AsInTarget(*table));
      follower_->NoteColumns(named);
    }
    const auto reread = [&]() -> Status {
      TM_TRY(applier_.Forget(table));
      TM_TRY(applier_.CountRun(std::array{packed}));
      return {};
    };
    Status mended = follower_->Mend(*table, std::move(refusal), [&]() -> Status {
      TM_TRY(reread());
      return applier_.Apply(std::array{packed}).map_error(target::AtTarget);
    });
    if (!mended && mended.error().kind == ErrorKind::kUnfitRow) TM_TRY(reread());
    return mended;
  }

  Status Begin() {
    if (std::exchange(is_in_transaction_, true)) return {};
    if (follower_ && std::exchange(generation_, follower_->generation()) != follower_->generation())
      TM_TRY(applier_.ForgetAll());
    if (shared_ == nullptr) return connection_.Execute("BEGIN");
    TM_ASSIGN(const bool is_altered, shared_->Begin());
    return is_altered ? applier_.ForgetAll() : Status();
  }

  // Begins a transaction only if the notice needs one: thousands of tables may join at once, and
  // one transaction could not lock them all.
  Status Follow(const Row& notice) {
    if (roster_.NeedsTransaction(notice)) TM_TRY(Begin());
    // A change to one table may lift objects of other tables, so all are read again.
    if (follower_ && (notice.before_table != nullptr || !notice.cells.empty()))
      TM_TRY(applier_.ForgetAll());
    if (notice.operation != Operation::kTruncate && notice.cells.empty()) {
      TM_TRY(applier_.Forget(notice.operation == Operation::kDrop ? notice.table
                                                                  : notice.before_table));
    }
    ++savepoints_;
    Status followed = roster_.Follow(notice);
    // Another shard has made the same schema, table or column at the same moment.
    constexpr std::array<std::string_view, 5> kDuplicates{"23505", "42701", "42710", "42P06",
                                                          "42P07"};
    if (!followed && shared_ != nullptr && notice.before_table == nullptr &&
        std::ranges::count(kDuplicates, connection_.sqlstate()) != 0) {
      followed.error().retry = Retry::kWithBackoff;
    }
    return followed;
  }

  Result<pg::Rows> Save(std::string_view checkpoint, Timestamp resolved) {
    std::vector<std::string> values{feed_id_, owner_, resolved.ToString()};
    std::string settings;
    const auto set = [&](const char* column, std::string_view value) {
      values.emplace_back(value);
      settings += fmt::format(", {} = ${}", column, values.size());
    };
    const auto [start, rest] = splitter_.Split(checkpoint);
    set("checkpoint", start);
    if (rest) set("checkpoint_rest", *rest);
    if (const auto tables = roster_.TakeStored()) set("tables", *tables);
    if (has_writes_) settings += ", writes = writes + 1";
    return connection_.Query(
        fmt::format("UPDATE tidemark_mirror SET resolved = nullif($3::numeric, 0){} "
                    "WHERE feed_id = $1 AND owner = $2 RETURNING 1",
                    settings),
        values);
  }

  // Prepares the target in one transaction, so that a refusal leaves nothing behind. Only very many
  // new tables take several.
  Status Prepare(const SinkRun& run) {
    std::vector<std::string> names{"tidemark_mirror"};
    for (const TableVersion& table : run.source.tables) names.push_back(SqlNameOf(table));
    std::string money_sample;
    pg::QueryBatch batch(connection_);
    batch.Add([&] { return target::CheckNotWatched(connection_, run.source, names); });
    batch.Add([&] { return target::CheckNotSource(connection_, run.source); });
    batch.Add(money_sample, [&] { return connection_.MoneySample(); });
    TM_TRY(batch.Run());
    if (!run.source.money_sample.empty() && run.source.money_sample != money_sample) {
      currency_ = pg::Currency::Of(money_sample);
      source_currency_ = pg::Currency::Of(run.source.money_sample);
      conditions_.rounds_money = source_currency_->decimals > currency_.decimals;
    }
    TM_TRY(BeginWithCheckpointTable(connection_));
    if (owners_) TM_TRY(owners_->CreateTable());
    TM_TRY(OpenFollower(run.source));
    TM_ASSIGN(const pg::Rows own,
              connection_.Query("INSERT INTO tidemark_mirror AS m (feed_id, owner) VALUES ($1, $2) "
                                "ON CONFLICT (feed_id) DO UPDATE SET owner = m.owner "
                                "RETURNING CASE WHEN checkpoint IS NOT NULL THEN tables END",
                                {feed_id_, owner_}));
    if (is_full_schema() && own.View(0, 0).empty() && !connection_.is_pooled()) {
      loader_.emplace(
          uri_,
          fmt::format("SELECT FROM tidemark_mirror WHERE feed_id = {} AND owner = {} FOR SHARE",
                      pg::QuoteText(feed_id_), pg::QuoteText(owner_)));
    }
    TM_TRY(roster_.Start(own.View(0, 0), run.source, follower_ ? &*follower_ : nullptr,
                         loader_ ? &*loader_ : nullptr));
    pg::QueryBatch ending(connection_);
    ending.Execute("UPDATE tidemark_mirror SET tables = $2 WHERE feed_id = $1",
                   {feed_id_, roster_.TakeStored().value_or("")});
    ending.Execute("COMMIT");
    return ending.Run();
  }

  bool is_full_schema() const { return uri_.Find("schema").has_value(); }

  Status OpenFollower(const SourceSchema& source) {
    if (is_full_schema() && (source.catalog == nullptr || source.has_rules)) {
      return Error{
          "schema=full copies PostgreSQL's tables as they are, with no filter, list, mask or query",
          "remove it"};
    }
    if (source.catalog == nullptr) return {};
    TM_ASSIGN(const bool is_allowed, AddSchemaState(connection_));
    if (!is_allowed) {
      const Error error{"the source's constraints, types and sequences cannot be followed",
                        "let the sink's role own tidemark_mirror, and create tables beside it"};
      if (is_full_schema()) return error;
      LogWarning(error);
      return {};
    }
    follower_.emplace(connection_, uri_, feed_id_, source.catalog,
                      Scope{{},
                            source.would_watch,
                            is_full_schema(),
                            source.has_rules,
                            context_.options.on_drop == OnRemoval::kEmit,
                            shared_ != nullptr});
    return {};
  }

  static size_t CellBytes(const Row& row) {
    size_t bytes = 0;
    for (const Cell& cell : row.cells) bytes += cell.text.size();
    return bytes;
  }

  const Uri uri_;
  pg::Connection connection_;
  const SinkContext context_;
  std::string feed_id_;
  Conditions conditions_;
  pg::Currency currency_;
  // Set if the source prints money differently from the target.
  std::optional<pg::Currency> source_currency_;
  const std::unique_ptr<SharedColumns> shared_;
  Applier applier_;
  Roster roster_;
  std::optional<KeyOwners> owners_;
  std::optional<SchemaFollower> follower_;  // If the source is PostgreSQL.
  std::optional<Loader> loader_;
  CheckpointSplitter splitter_;
  const std::string owner_ = RandomHex(16);
  std::vector<std::string_view> rows_;
  std::deque<RowBatch> old_keys_;  // Those of `rows_` that ListRows has made.
  RowBatch copied_;                // The rows of the open COPY.
  Reservation copied_memory_{*context_.spill.memory};

  bool is_in_transaction_ = false;
  bool has_writes_ = false;
  size_t savepoints_ = 0;
  uint64_t generation_ = 0;
};

}  // namespace
}  // namespace mirror

Result<std::unique_ptr<Sink>> OpenMirrorSink(const Uri& uri, const SinkContext& context,
                                             const std::stop_token& stop) {
  TM_ASSIGN(const ExistingRows existing_rows, ReadExistingRows(uri));
  const auto schema = uri.Find("schema");
  if (schema && schema != "full") {
    return Error{fmt::format("schema cannot be '{}'", Abbreviate(*schema, 40)),
                 "write schema=full, or leave it out; each table keeps the schema that it is in"};
  }
  // A plan that is made while a table is small must still be good when it is large.
  const std::vector<std::string> fixed_plans{"plan_cache_mode = force_generic_plan",
                                             "enable_seqscan = off", "enable_hashjoin = off",
                                             "enable_mergejoin = off"};
  TM_ASSIGN(pg::Connection connection, target::Connect(uri, stop, fixed_plans));
  if (connection.is_tidemark()) {
    return Error{"a mirror's target is a PostgreSQL database, and this is a Tidemark server",
                 "add mode=log to the URI"};
  }
  const Status as_replica = connection.Set({"session_replication_role = replica"});
  if (!as_replica && connection.sqlstate() != pg::kNoPrivilege)
    return target::AtTarget(as_replica.error());
  const mirror::Conditions conditions{as_replica.has_value(), context.options.keys_are_in_order};
  if (schema) TM_TRY(mirror::CheckFullSchema(context.options, conditions));
  return std::make_unique<mirror::MirrorSink>(uri, std::move(connection), conditions, existing_rows,
                                              context);
}

}  // namespace tidemark
