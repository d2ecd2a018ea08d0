#include "source/postgres/stream/follower.h"

#include <algorithm>
#include <iterator>

#include "base/log.h"
#include "base/text.h"
#include "source/postgres/catalog/changes.h"
#include "source/postgres/start.h"

namespace tidemark::pg {
namespace {

Error ScanPastEnd(bool has_cursor) {
  return {
      "end_time has passed while a scan was still owed, and the rows as they were then are gone",
      has_cursor ? "all changes up to end_time are sent but those of tables that were to be "
                   "scanned; schema_change_policy='nobackfill' does without the scans after a "
                   "schema change, and a feed with no end_time scans the rows of now"
                 : "end the feed with tidemark drop or CANCEL JOB, and create it again with a "
                   "later end_time",
      Retry::kNever};
}

}  // namespace

Follower::Follower(const Parts& parts, Start start)
    : parts_(parts),
      capture_(*parts.seat.capture),
      heartbeat_(capture_.heartbeat()),
      pace_(parts.out),
      view_(parts.config, parts.tables, capture_.board()),
      watch_(parts.catalog, parts.config, parts.tables),
      owed_(std::move(start.owed)),
      reader_(
          {parts.config, parts.tables, parts.log, heartbeat_, view_, watch_, pieces_, owed_, pace_},
          start.position, std::move(start.seen)),
      publisher_(parts.config, parts.tables, *capture_.options().publication,
                 [this] { heartbeat_.Hasten(); }),
      joining_(parts.catalog, parts.tables, heartbeat_),
      scanner_(
          {parts.config, parts.catalog, parts.tables, heartbeat_, reader_, pieces_, owed_, pace_},
          std::move(start.places), std::move(start.finished)),
      plan_(start.feed_start, parts.config.heartbeat_interval),
      last_rescan_(start.last_rescan) {
  pieces_.AddSuspects(start.suspects);
}

Status Follower::Run() {
  // The pending changes may date from before the source was told that consumers cannot remove one
  // partition's rows.
  if (parts_.tables.catalog().pending) {
    for (AlteredTable& altered : parts_.tables.EditHeader().pending->altered) {
      const Oid root = altered.live.root();
      TM_ASSIGN(const TableVersion* planned, parts_.tables.Latest(root));
      altered.restarts |=
          RestartsAtDrop(*parts_.tables.Find(root), *planned, altered, parts_.config);
    }
  }
  const Status status = Follow();
  return status ? status : Conclude(status.error());
}

Status Follower::Conclude(const Error& error) {
  if (!error.is_permanent() && error.kind != ErrorKind::kLogLost) return error;
  // The log begins again behind its hole, so the next attempt has to start from here.
  TM_TRY(reader_.Drain({.save_now = error.kind == ErrorKind::kLogLost}));
  if (error.kind == ErrorKind::kGap) return NoteGap(error.cause);
  if (error.kind == ErrorKind::kLogLost) {
    LogWarning("{}; looking for it in the slot", error.cause);
    const Status recovered = RecoverLog(capture_, reader_.position(), parts_.log.changes().offset(),
                                        parts_.catalog.stop());
    if (recovered) return error;
    return recovered.error().kind == ErrorKind::kGap ? NoteGap(recovered.error().cause) : recovered;
  }
  if (const auto change = reader_.schema_stop()) {
    TM_ASSIGN(const CatalogWatch::Report report, watch_.Check(view_.Best(), reader_.clock()));
    if (report.obstacle || !report.troubles.empty() || NeedsScan(report.changes)) return error;
    TM_TRY(reader_.Drain({.resolved = {{NodeSpan(), change->Prev()}}}));
  }
  return error;
}

// Returns the gap's error. If on_gap allows, first saves the cause, so that the next attempt starts
// over.
Status Follower::NoteGap(const std::string& gap) {
  if (parts_.config.options.on_gap == OnGap::kRescan) {
    parts_.tables.EditHeader().undecodable = gap;
    TM_TRY(reader_.Announce({.save_now = true}));
  }
  return GapError(gap, parts_.config);
}

Status Follower::Follow() {
  TM_TRY(reader_.Load());
  TM_TRY(AnnounceNewRules());
  // An exact copy must learn of the DDL that is ahead of it before it takes a row.
  if (parts_.config.options.needs.exact_copy && !capture_.failure()) {
    TM_ASSIGN(const auto survey,
              capture_.AwaitSurvey(std::chrono::seconds(2), parts_.catalog.stop()));
    has_look_ = view_.Current() != nullptr && view_.is_ahead();
  }
  // Without a snapshot, every transaction of a backlog would be remembered as perhaps unseen.
  if (const auto survey = capture_.board().survey()) pieces_.Observe(survey->snapshot);
  UpdateInterest();
  heartbeat_.Hasten();
  TM_TRY(SavePromotions());
  while (!is_at_end_) TM_TRY(Take(plan_.Next(GatherFacts())));
  return Finish();
}

// A copy of the tables has to hear which columns an ALTER has hashed, held back or let through.
Status Follower::AnnounceNewRules() {
  TableSet& tables = parts_.tables;
  for (const auto& [root, table] : tables.catalog().tables) {
    if (!tables.catalog().rules.Find(root)->shown) continue;
    Row notice{Operation::kDefine, reader_.clock().Next()};
    TM_ASSIGN(notice.before_table, tables.TakeShown(root));
    TM_ASSIGN(notice.table, tables.Latest(root));
    Event event{.progress = {.save_now = true}};
    if (parts_.config.options.needs.exact_copy) event.rows.Append(notice);
    TM_TRY(reader_.Insert(std::move(event)));
  }
  return {};
}

// A version's plan never changes, so the next attempt makes those without the former filters.
Status Follower::ForgetFormerFilters() {
  TableSet& tables = parts_.tables;
  const auto owes_scan = [&](Oid root) {
    const auto table = tables.catalog().tables.find(root);
    return table != tables.catalog().tables.end() && table->second.has_leaf_to_scan();
  };
  if (!tables.EditRules().ForgetFormer(owes_scan)) return {};
  TM_TRY(reader_.Announce({.save_now = true}));
  return NewFiltersHold();
}

FollowPlan::Facts Follower::GatherFacts() const {
  const TableSet& tables = parts_.tables;
  return {.now = MonotonicNow(),
          .clock = reader_.clock(),
          .has_look = has_look_,
          .has_pending_changes = tables.catalog().pending.has_value(),
          .is_held_back =
              !troubled_.empty() || !owed_.empty() || tables.OwesScan() || reader_.is_before_scan(),
          .scanned_at = scanner_.scanned_at(),
          .has_heartbeat = reader_.last_heartbeat() > 0};
}

Status Follower::Take(const FollowPlan::Action& action) {
  using Step = FollowPlan::Step;
  switch (action.step) {
    case Step::kCheckCatalog:
      return CheckCatalog();
    case Step::kReadToMarker:
      return ReadToMarker();
    case Step::kStartScans:
      return StartScans();
    case Step::kResolve:
      return reader_.Announce({.resolved = {{NodeSpan(), action.timestamp}}});
    case Step::kReadToLook:
      break;
  }
  TM_TRY(ReadToLook());
  return is_at_end_ ? Status() : SavePromotions();
}

Status Follower::SavePromotions() {
  parts_.promotions.Note(capture_.board().standbys());
  SourceState bound;
  if (!parts_.promotions.PutChanges(bound)) return {};
  return reader_.Insert({.progress = {.state = std::move(bound), .save_now = true}});
}

// The changes are saved before the stream can come to their marker.
Status Follower::CheckCatalog() {
  TableSet& tables = parts_.tables;
  const SourceOptions& options = parts_.config.options;
  const uint64_t generation = tables.generation();
  has_look_ = false;
  const CatalogImage& image = view_.Best();
  TM_ASSIGN(CatalogWatch::Report report, watch_.Check(image, reader_.clock()));
  const CatalogChanges& changes = report.changes;
  if (tables.generation() != generation || !changes.left.empty() || !changes.altered.empty() ||
      !changes.joined.empty() || changes.types != tables.catalog().types) {
    tables.EditHeader().judged_at = image.look.ended;
    if (view_.is_ahead()) tables.EditHeader().described_at = image.look.began;
  }
  // A gap is saved at once, since its cause may be undone without a trace.
  if (tables.generation() != generation) TM_TRY(reader_.Announce({.save_now = true}));
  if (report.obstacle) {
    const Status delivered = DeliverUpToNow();
    return delivered || delivered.error().is_permanent() ? *report.obstacle : delivered.error();
  }
  troubled_ = std::move(report.troubles);
  if (IsQuiet(report.changes, tables.catalog())) {
    return Apply(report.changes, options, tables, {});
  }
  for (const AlteredTable& altered : report.changes.altered) {
    if (HoldsRowsBack(altered, options))
      tables.Edit(altered.live.root()).Apply(TableEvent::kGapReached);
  }
  report.changes.marker = image.look.MarkerContent();
  tables.EditHeader().pending = std::move(report.changes);
  UpdateInterest();
  if (heartbeat_.NumberOf(image.look.MarkerContent()) >= heartbeat_.next()) heartbeat_.Hasten();
  return reader_.Announce({.save_now = true});
}

Status Follower::ReadToMarker() {
  has_look_ = false;
  while (parts_.tables.catalog().pending) {
    TM_ASSIGN(const Outcome outcome, ReadTransaction());
    is_at_end_ = outcome == Outcome::kAtEnd;
    if (is_at_end_) return {};
    if (outcome == Outcome::kLook) ForgetLostMarker();
  }
  publisher_.NoteChanges();
  UpdateInterest();
  heartbeat_.Hasten();  // For the look that lets the scans start.
  return reader_.Announce({.save_now = true});
}

// A crash or a failover may have lost the marker. The pending changes are then forgotten, and the
// next check finds them again.
void Follower::ForgetLostMarker() {
  const Look& look = view_.last_look();
  std::string_view marker = parts_.tables.catalog().pending->marker;
  const bool is_lost = ConsumePrefix(marker, look.heartbeats)
                           ? look.passed >= ParseNumber<uint64_t>(marker)
                           : look.passed > 0 && !heartbeat_.NumberOf(marker);
  if (is_lost) parts_.tables.EditHeader().pending.reset();
}

void Follower::UpdateInterest() {
  const FeedCatalog& catalog = parts_.tables.catalog();
  std::tuple basis(parts_.tables.generation(), owed_.generation(), watch_.doubted());
  if (interest_basis_ == basis && !catalog.pending) return;
  Interest interest = InterestOf(parts_.config, catalog);
  interest.doubted = watch_.doubted();
  if (parts_.config.options.unchanged_values == UnchangedValues::kOmit) {
    for (const Oid root : owed_.Tables()) interest.fetched.insert(root);
  }
  parts_.seat.Claim(catalog, std::move(interest));
  interest_basis_ = std::move(basis);
}

Status Follower::StartScans() {
  TM_TRY(ForgetFormerFilters());
  TM_TRY(TakeUpRescans());
  UpdateInterest();
  publisher_.Advance(troubled_);
  if (!publisher_.is_exact()) {
    first_exact_beat_.reset();
  } else if (!first_exact_beat_) {
    first_exact_beat_ = heartbeat_.next();
  }
  if (first_exact_beat_ && reader_.last_heartbeat() >= *first_exact_beat_ &&
      !parts_.tables.catalog().streams_only_own)
    parts_.tables.EditHeader().streams_only_own = true;
  if (const auto survey = capture_.board().survey()) {
    pieces_.Observe(survey->snapshot);
    TM_TRY(joining_.Look(survey->snapshot, troubled_));
  }

  std::vector<TableTrouble> troubles;
  for (const auto& [root, trouble] : troubled_) troubles.push_back(trouble);
  for (const auto& [root, trouble] : publisher_.troubles()) troubles.push_back(trouble);
  std::ranges::move(joining_.Troubles(), std::back_inserter(troubles));
  std::ranges::move(scanner_.Troubles(), std::back_inserter(troubles));
  if (parts_.config.table_status != nullptr)
    parts_.config.table_status->SetTroubles(std::move(troubles));
  return {};
}

Status Follower::TakeUpRescans() {
  const Config& config = parts_.config;
  const uint64_t known = last_rescan_;
  for (const RescanRequest& request :
       config.rescans ? config.rescans() : std::vector<RescanRequest>()) {
    if (request.number <= last_rescan_) continue;
    last_rescan_ = request.number;
    config.table_status->ForgetFailedRescan();
    for (const auto& [root, table] : parts_.tables.catalog().tables) {
      const auto& [database, schema, name] = table.shape.path;
      if (schema != request.table.parts.at(1) || name != request.table.parts.at(2)) continue;
      LogInfo("rescanning {}", table.name);
      if (table.shape.key.empty()) {
        parts_.tables.OweScan(root);
        continue;
      }
      TM_ASSIGN(const TableVersion* latest, parts_.tables.Latest(root));
      parts_.tables.AddRescan({.root = root,
                               .condition = request.condition,
                               .sweeps = config.copy_reader != nullptr && !HashesKey(*latest)});
    }
  }
  if (last_rescan_ == known) return {};
  UpdateInterest();
  TM_TRY(scanner_.Advance());  // Shows the scan before the request counts as taken up.
  return reader_.Announce(
      {.state = {{kRescanEntry, std::to_string(last_rescan_)}}, .save_now = true});
}

Result<Follower::Outcome> Follower::ReadTransaction() {
  while (true) {
    // A replay must deliver the changes of a joining leaf from the same place on.
    if (joining_.Begin(reader_.last_heartbeat())) TM_TRY(reader_.Announce({.save_now = true}));
    TM_TRY(scanner_.Advance());
    reader_.WantHeartbeats(parts_.tables.catalog().pending || !scanner_.is_idle() ||
                           !joining_.is_idle());
    TM_ASSIGN(const Outcome outcome, reader_.ReadTransaction(scanner_.due()));
    if (outcome != Outcome::kIdle) return outcome;
  }
}

Status Follower::ReadToLook() {
  while (!has_look_ && !is_at_end_) {
    TM_ASSIGN(const Outcome outcome, ReadTransaction());
    is_at_end_ = outcome == Outcome::kAtEnd;
    has_look_ = outcome == Outcome::kLook && view_.Current() != nullptr;
  }
  return {};
}

Status Follower::DeliverUpToNow() {
  reader_.WantHeartbeats(true);
  for (const uint64_t barrier = heartbeat_.Mark(); reader_.last_heartbeat() < barrier;) {
    TM_ASSIGN(const Outcome outcome, reader_.ReadTransaction(Instant::max()));
    if (outcome == Outcome::kAtEnd) break;
  }
  return {};
}

// A replay needs no scan of a partition that was made within it, since it has all of its changes.
bool Follower::NeedsScan(const CatalogChanges& changes) {
  const SourceOptions& options = parts_.config.options;
  const TableSet& tables = parts_.tables;
  const CatalogImage& image = view_.Best();
  const auto is_replayed = [&](Oid root, Oid leaf) {
    const TableFacts* facts = options.cursor ? image.Find(root) : nullptr;
    const RelationInfo* found = facts == nullptr ? nullptr : facts->FindLeaf(leaf);
    return found != nullptr && found->is_born_partition && found->parent == root &&
           facts->MembershipOf(root).id != 0 && !tables.Find(root)->shape.key.empty();
  };
  const auto needs_scan = [&](const AlteredTable& altered) {
    const auto is_new = [&](const WatchedLeaf& leaf) {
      return tables.Find(leaf.oid) == nullptr && !is_replayed(altered.live.root(), leaf.oid);
    };
    return altered.restarts || std::ranges::any_of(altered.live.leaves, is_new) ||
           (altered.change.is_event(options) && options.schema_policy == SchemaPolicy::kBackfill);
  };
  const auto owes_scan = [&](const auto& entry) {
    return entry.second.has_gap() ||
           std::ranges::any_of(entry.second.leaves, [&](const WatchedLeaf& leaf) {
             return leaf.owes_scan() && !(leaf.is_adopted() && is_replayed(entry.first, leaf.oid));
           });
  };
  const FeedCatalog& catalog = tables.catalog();
  return std::ranges::any_of(catalog.tables, owes_scan) ||
         std::ranges::any_of(catalog.rescans, [](const auto& one) { return one.second.is_owed; }) ||
         !changes.joined.empty() || std::ranges::any_of(changes.altered, needs_scan);
}

// Resolves the feed up to end_time. DDL that is found only by the next look may have come before or
// after that time.
Status Follower::Finish() {
  const SourceOptions& options = parts_.config.options;
  heartbeat_.Hasten();
  do {
    TM_TRY(reader_.SkipToLook());
  } while (view_.Current() == nullptr);
  TM_ASSIGN(const CatalogWatch::Report report, watch_.Check(view_.Best(), reader_.clock()));
  if (report.obstacle) return *report.obstacle;
  if (!report.troubles.empty()) return report.troubles.begin()->second.error;
  if (NeedsScan(report.changes)) return ScanPastEnd(options.cursor.has_value());
  if (!IsQuiet(report.changes, parts_.tables.catalog())) {
    LogWarning("a drop or a schema change was found only after end_time, so it is not sent");
  }
  if (!parts_.tables.catalog().rescans.empty()) LogWarning("end_time has cut a rescan short");
  return reader_.Drain({.resolved = {{NodeSpan(), options.end_time.value_or(Timestamp{}).Prev()}}});
}

}  // namespace tidemark::pg
