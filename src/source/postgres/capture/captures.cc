#include "source/postgres/capture/captures.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/capture/gap.h"
#include "source/postgres/catalog/description.h"

namespace tidemark::pg {
namespace {

std::string RandomName() { return std::string(kOwnPrefix) + RandomHex(16); }

std::string LabelOf(const Members::List& members) {
  std::vector<std::string> labels;
  for (const auto& member : members) {
    const int64_t id = member->state().job_id;
    labels.push_back(id == 0 ? "feed " + member->feed_id() : fmt::format("job {}", id));
  }
  return Join(labels, ", ");
}

}  // namespace

void Seat::Claim(const FeedCatalog& catalog, Interest interest) const {
  const std::vector<Oid> relations = RelationsOf(catalog);
  SharedPublication& publication = *capture->options().publication;
  publication.NoteTables(member->feed_id(), interest.roots);
  publication.Claim(member->feed_id(), std::set(relations.begin(), relations.end()));
  member->Edit([&](Member::State& state) {
    state.interest = std::make_shared<Interest>(std::move(interest));
  });
}

Interest InterestOf(const Config& config, const FeedCatalog& catalog) {
  Interest interest{.targets = config.targets,
                    .names = catalog.names,
                    .fetches_all = config.options.unchanged_values == UnchangedValues::kFetch,
                    .bulk_workers = config.options.catch_up == CatchUp::kStream
                                        ? 0
                                        : config.options.catch_up_workers,
                    .is_exact_copy = config.options.needs.exact_copy};
  const bool fetches_for_scans = config.options.unchanged_values == UnchangedValues::kOmit;
  for (const auto& [root, table] : catalog.tables) {
    interest.roots.insert(root);
    if (fetches_for_scans && table.has_leaf_to_scan()) interest.fetched.insert(root);
  }
  for (const auto& [number, rescan] : catalog.rescans) {
    if (fetches_for_scans) interest.fetched.insert(rescan.root);
  }
  for (const auto& [oid, rules] : catalog.rules.entries()) {
    if (!rules->is_partition && !catalog.tables.contains(oid)) interest.remembered.insert(oid);
  }
  if (catalog.pending) {
    for (const WatchedTable& table : catalog.pending->joined) interest.roots.insert(table.root());
  }
  return interest;
}

Captures::Captures(std::string source, CaptureSpace space, uint32_t shard)
    : source_(std::move(source)),
      space_(std::move(space)),
      path_(space_.state + "/captures" + (shard == 0 ? "" : fmt::format(".{}", shard))) {}

// A capture's keeper may be moving feeds, which needs this object, and may start another capture.
Captures::~Captures() {
  for (size_t stopped = 0; stopped != List().size();) {
    const auto captures = List();
    for (const auto& capture : captures) capture->Stop();
    stopped = captures.size();
  }
}

Status Captures::Load() {
  const std::lock_guard lock(mutex_);
  if (!loaded_) loaded_ = space_.state.empty() ? Status() : LoadOnce();
  return *loaded_;
}

Status Captures::LoadOnce() {
  TM_ASSIGN(std::vector<CaptureRecord> records, ReadRoll(path_));
  const bool is_lost = records.empty();
  // If the roll is lost, read the spare records of the captures that moves have made. A feed that
  // has not run since its move still names its old capture in its checkpoint.
  std::error_code problem;
  for (std::filesystem::directory_iterator log(DirectoryOf(""), problem), end;
       is_lost && log != end; log.increment(problem)) {
    TM_ASSIGN(const auto spare, ReadRoll(SpareRollOf(log->path().filename())));
    records.insert(records.end(), spare.begin(), spare.end());
  }
  for (CaptureRecord& record : records) {
    TM_ASSIGN(Entry* const entry, Add(std::move(record)));
    for (const auto& [feed_id, output] : entry->record.feeds) AddMember(*entry, feed_id, true);
  }
  is_dirty_ &= is_lost;
  return {};
}

std::string Captures::SpareRollOf(const std::string& slot) const {
  return DirectoryOf(slot) / std::filesystem::path(path_).filename();
}

std::shared_ptr<Pool> Captures::SharedPool() {
  const std::lock_guard lock(mutex_);
  return Pooled();
}

std::shared_ptr<Pool> Captures::Pooled() {
  std::shared_ptr<Pool> pool = pool_.lock();
  if (pool == nullptr) pool_ = pool = std::make_shared<Pool>(source_, "");
  return pool;
}

Result<Captures::Entry*> Captures::Add(CaptureRecord record) {
  auto entry = std::make_unique<Entry>(std::move(record));
  TM_TRY(OpenLogs(*entry));
  if (entry->record.is_moved) has_moved_ = true;
  is_dirty_ = true;
  const std::string slot = entry->record.slot;
  return (entries_[slot] = std::move(entry)).get();
}

Status Captures::OpenLogs(Entry& entry) {
  const CaptureRecord& record = entry.record;
  std::shared_ptr<SharedPublication> publication;
  for (const auto& [slot, other] : entries_) {
    if (other->record.publication == record.publication)
      publication = other->capture->options().publication;
  }
  if (publication != nullptr) {
    publication->NoteCreated();
  } else {
    publication = std::make_shared<SharedPublication>(record.publication, record.departures);
  }
  const auto share = [this, is_moved = record.is_moved] {
    return has_moved_ && !is_moved ? 1 : Keeper::kShareBeforeMove;
  };
  TM_ASSIGN(entry.capture, Capture::Open({{source_, "", Pooled(), record.slot, record.publication,
                                           true, record.owns_publication},
                                          record.identity,
                                          record.key,
                                          DirectoryOf(record.slot),
                                          space_,
                                          publication,
                                          share,
                                          std::bind_front(&Captures::Move, this, record.slot)}));
  return {};
}

Captures::Entry* Captures::FindByFeed(const std::string& feed_id) const {
  for (const auto& [slot, entry] : entries_) {
    if (entry->capture->members().Find(feed_id) != nullptr) return entry.get();
  }
  return nullptr;
}

Captures::Entry* Captures::FindOpenEntry(const Config& config) const {
  for (const auto& [slot, entry] : entries_) {
    const CaptureRecord& record = entry->record;
    if (record.is_open && record.owns_publication == config.owns_publication &&
        (record.owns_publication || record.publication == config.publication)) {
      return entry.get();
    }
  }
  return nullptr;
}

std::shared_ptr<Capture> Captures::FindOpen(const Config& config) const {
  const std::lock_guard lock(mutex_);
  const Entry* entry = config.has_lasting_capture ? FindOpenEntry(config) : nullptr;
  return entry == nullptr ? nullptr : entry->capture;
}

std::shared_ptr<Member> Captures::AddMember(Entry& entry, const std::string& feed_id,
                                            bool is_durable) {
  auto member = std::make_shared<Member>(feed_id, is_durable);
  entry.capture->members().Add(member);
  entry.capture->options().publication->Claim(feed_id, std::nullopt);
  if (is_durable) is_dirty_ |= entry.record.feeds.try_emplace(feed_id).second;
  return member;
}

void Captures::RemoveMember(Entry& entry, const std::string& feed_id) {
  Members& members = entry.capture->members();
  members.Remove(members.Find(feed_id));
  entry.capture->options().publication->Forget(feed_id);
  entry.capture->NoteProgress();
  moves_.erase(feed_id);
  is_dirty_ |= entry.record.feeds.erase(feed_id) > 0;
  if (entry.record.feeds.empty()) entry.record.is_open = false;
}

Status Captures::Save() {
  for (const auto& [slot, entry] : entries_) {
    const uint64_t departures = entry->capture->options().publication->departures();
    is_dirty_ |= std::exchange(entry->record.departures, departures) != departures;
  }
  if (!is_dirty_) return {};
  std::vector<CaptureRecord> records;
  records.reserve(entries_.size());
  for (const auto& [slot, entry] : entries_) records.push_back(entry->record);
  TM_TRY(WriteRoll(path_, records));
  is_dirty_ = false;
  return {};
}

Status Captures::Keep(const Config& config, const std::string& identity,
                      const Checkpoint& checkpoint) {
  if (!config.has_lasting_capture) return {};
  FeedCatalog catalog;
  std::optional<Position> position;
  if (!checkpoint.start.is_zero()) {
    TM_ASSIGN(catalog, GetCatalog(checkpoint.source_state));
    TM_ASSIGN(position, GetPosition(checkpoint.source_state));
  }
  std::unique_lock lock(mutex_);
  Entry* entry = FindByFeed(config.feed_id);
  if (entry == nullptr && !position) return {};
  if (entry == nullptr) {
    const std::optional<CaptureNames> named = GetCaptureNames(checkpoint.source_state);
    const CaptureNames names = named.value_or(config.OwnNames());
    if (!entries_.contains(names.slot)) {
      TM_TRY(Add({names.slot, names.publication, config.owns_publication, identity, RandomHex(32),
                  named && FindOpenEntry(config) == nullptr}));
    }
    entry = entries_.at(names.slot).get();
    AddMember(*entry, config.feed_id, true);
  }
  const Seat seat{entry->capture, entry->capture->members().Find(config.feed_id)};
  lock.unlock();
  if (seat.member->state().interest != nullptr) return {};
  seat.member->Edit([&](Member::State& state) {
    state.job_id = config.job_id;
    state.checkpoint = position;
    state.streams_only_own = catalog.streams_only_own;
  });
  seat.Claim(catalog, InterestOf(config, catalog));
  return {};
}

Status Captures::Start(const std::set<std::string>* feeds, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  bool has_empty = false;
  for (const auto& [slot, entry] : entries_) {
    for (const auto& member : entry->capture->members().list()) {
      if (!member->state().checkpoint) entry->capture->members().may_have_unseen_tables = true;
      if (feeds != nullptr && !feeds->contains(member->feed_id()))
        RemoveMember(*entry, member->feed_id());
    }
    has_empty |= entry->record.feeds.empty();
    if (!entry->record.feeds.empty()) entry->capture->Start();
  }
  // A feed that is not listed yet is found again by its checkpoint, so this can wait for Sweep.
  (void)Save();
  if (!has_empty) return {};
  Connection connection = Pooled()->Attach(PoolUse::kQuery, stop);
  lock.unlock();
  return Sweep(connection);
}

void Captures::StartFor(const std::string& feed_id, const std::string& identity) {
  std::unique_lock lock(mutex_);
  const Entry* entry = FindByFeed(feed_id);
  if (entry == nullptr || entry->record.identity != identity) return;
  const std::shared_ptr<Capture> capture = entry->capture;
  lock.unlock();
  const auto is_known = [](const Member::State& member) { return member.interest != nullptr; };
  if (std::ranges::all_of(capture->members().States(), is_known)) capture->Start();
}

void Captures::Name(Config& config, bool is_new) const {
  if (!config.has_lasting_capture) return;
  const std::lock_guard lock(mutex_);
  const Entry* own = FindByFeed(config.feed_id);
  const Entry* entry = own == nullptr && is_new ? FindOpenEntry(config) : own;
  if (entry == nullptr) return;
  config.slot = entry->record.slot;
  config.publication = entry->record.publication;
  config.joins_capture = entry->capture->has_begun() && !entry->capture->failure();
}

Result<Seat> Captures::Enter(const Config& config, const std::string& identity) {
  const std::lock_guard lock(mutex_);
  if (!config.has_lasting_capture) {
    TM_ASSIGN(auto capture,
              Capture::Open({config, identity, RandomHex(32), "", space_,
                             std::make_shared<SharedPublication>(config.publication)}));
    auto member = std::make_shared<Member>(config.feed_id, config.is_durable);
    member->Edit([](Member::State& state) { state.interest = std::make_shared<Interest>(); });
    capture->members().Add(member);
    std::erase_if(passing_, [](const auto& other) { return other.expired(); });
    passing_.push_back(capture);
    return Seat{std::move(capture), std::move(member)};
  }

  Entry* entry = FindByFeed(config.feed_id);
  if (entry == nullptr) {
    entry = FindOpenEntry(config);
    if (entry == nullptr && !config.is_durable) return Error{"the capture has just ended"};
    if (entry == nullptr) {
      CaptureNames names = config.OwnNames();
      if (entries_.contains(names.slot)) names.slot = RandomName();
      if (config.owns_publication) names.publication = names.slot;
      TM_ASSIGN(entry, Add({names.slot, names.publication, config.owns_publication, identity,
                            RandomHex(32), true}));
    }
    // A new feed holds nothing until it has a position.
    AddMember(*entry, config.feed_id, config.is_durable)->Edit([](Member::State& state) {
      state.interest = std::make_shared<Interest>();
    });
  }
  TM_TRY(Save());
  return Seat{entry->capture, entry->capture->members().Find(config.feed_id),
              moves_[config.feed_id].get_token()};
}

void Captures::Close(const Capture& capture, const std::string& feed_id) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(capture.access().slot);
  if (found == entries_.end()) return;
  found->second->record.is_open = false;
  is_dirty_ = true;
  RemoveMember(*found->second, feed_id);
}

void Captures::Withdraw(const std::string& feed_id) {
  const std::lock_guard lock(mutex_);
  if (Entry* entry = FindByFeed(feed_id)) RemoveMember(*entry, feed_id);
}

Result<bool> Captures::Leave(const Config& config, Connection& connection) {
  std::unique_lock lock(mutex_);
  const CaptureNames own = config.OwnNames();
  const bool is_listed = std::ranges::any_of(entries_, [&](const auto& entry) {
    return entry.first == own.slot ||
           (config.owns_publication && entry.second->record.publication == own.publication);
  });
  std::shared_ptr<SharedPublication> publication;
  if (Entry* entry = FindByFeed(config.feed_id)) {
    if (entry->record.owns_publication) publication = entry->capture->options().publication;
    RemoveMember(*entry, config.feed_id);
  }
  lock.unlock();
  TM_TRY(Sweep(connection));
  if (publication == nullptr || publication->feed_count() == 0) return is_listed;

  TM_ASSIGN(const auto outputs, NoteOutput(config, ""));
  TM_TRY(NoteOutputs(connection, config.publication, outputs));
  if (const auto tidied = publication->Tidy(connection); !tidied) {
    if (tidied.error().stopped()) return tidied.error();
    LogWarning(tidied.error().In("the feed's tables stay published for now"));
  }
  return is_listed;
}

Status Captures::Sweep(Connection& connection) {
  const std::lock_guard sweeping(sweep_mutex_);
  std::unique_lock lock(mutex_);
  // The drops must not wait for a full disk. After a crash, Start finds who has left.
  (void)Save();
  while (true) {
    const auto empty = std::ranges::find_if(entries_, [](const auto& entry) {
      return entry.second->record.feeds.empty() && !entry.second->is_forming;
    });
    if (empty == entries_.end()) return {};
    Entry& entry = *empty->second;
    entry.record.is_open = false;
    lock.unlock();
    entry.capture->Stop();
    lock.lock();
    const auto shares = [&](const auto& other) {
      return other.second->record.publication == entry.record.publication;
    };
    const bool is_last = std::ranges::count_if(entries_, shares) == 1;
    lock.unlock();
    TM_TRY(Drop(entry, is_last && entry.record.owns_publication, connection));
    lock.lock();
    entries_.erase(std::string(entry.record.slot));
    has_moved_ =
        std::ranges::any_of(entries_, [](const auto& e) { return e.second->record.is_moved; });
    is_dirty_ = true;
    (void)Save();
  }
}

Status Captures::Drop(const Entry& entry, bool drops_publication, Connection& connection) const {
  const CaptureRecord& record = entry.record;
  TM_ASSIGN(const bool had_slot, DropSlot(connection, record.slot, true));
  if (had_slot) LogInfo("dropped the slot {}", record.slot);
  std::error_code problem;
  std::filesystem::remove_all(DirectoryOf(record.slot), problem);
  if (problem) return SystemError("cannot remove " + DirectoryOf(record.slot), problem.value());
  rmdir(DirectoryOf("").c_str());
  if (!drops_publication) return {};
  TM_ASSIGN(const bool had_publication, DropPublication(connection, record.publication));
  if (had_publication) LogInfo("dropped the publication {}", record.publication);
  return {};
}

Result<std::vector<std::string>> Captures::NoteOutput(const Config& config,
                                                      const std::string& output) {
  std::set<std::string> outputs{output};
  const std::lock_guard lock(mutex_);
  for (const auto& [slot, entry] : entries_) {
    if (entry->record.publication != config.publication) continue;
    for (auto& [feed_id, claimed] : entry->record.feeds) {
      if (feed_id == config.feed_id) is_dirty_ |= std::exchange(claimed, output) != output;
      outputs.insert(claimed);
    }
  }
  if (!output.empty()) TM_TRY(Save());
  outputs.erase("");
  return std::vector(outputs.begin(), outputs.end());
}

std::optional<std::string> Captures::FindOtherWriter(const Config& config,
                                                     const std::string& output) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [slot, entry] : entries_) {
    for (const auto& [feed_id, claimed] : entry->record.feeds) {
      if (feed_id != config.feed_id && claimed == output) return slot;
    }
  }
  return std::nullopt;
}

std::vector<std::shared_ptr<Capture>> Captures::List() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Capture>> captures;
  for (const auto& [slot, entry] : entries_) captures.push_back(entry->capture);
  for (const auto& passing : passing_) {
    if (auto capture = passing.lock()) captures.push_back(std::move(capture));
  }
  return captures;
}

// Runs on the keeper's thread, so the slot is not confirmed meanwhile. The new capture is listed
// before its slot exists, and gets its feeds last, so after a crash it is either whole or swept.
Status Captures::Move(const std::string& slot, const Members::List& holders,
                      const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  Entry& from = *entries_.at(slot);
  CaptureRecord record = from.record;
  record.slot = RandomName();
  record.is_open = false;
  record.is_moved = false;
  record.feeds.clear();
  Members::List moving;
  Lsn lowest{UINT64_MAX};
  for (const auto& member : holders) {
    if (!member->is_durable()) {
      moves_[member->feed_id()].request_stop();
      RemoveMember(from, member->feed_id());
      continue;
    }
    moving.push_back(member);
    lowest = std::min(lowest, member->state().checkpoint.value_or(Position()).lsn);
  }
  if (moving.empty()) return {};
  const std::shared_ptr<Pool> pool = Pooled();
  lock.unlock();

  Connection catalog = pool->Attach(PoolUse::kCapture, stop);
  TM_TRY(CheckRoomForSlot(catalog));
  lock.lock();
  TM_ASSIGN(Entry* const to, Add(record));
  to->is_forming = true;
  Status status = Save();
  lock.unlock();
  const auto copy = [&]() -> Status {
    TM_ASSIGN(Connection replication, OpenReplication(from.capture->access(), catalog));
    TM_TRY(CopySlot(replication, slot, record.slot));
    TM_TRY(from.capture->changes().LinkInto(DirectoryOf(record.slot) + "/changes", lowest.value));
    return from.capture->values().LinkInto(DirectoryOf(record.slot) + "/values", lowest.value);
  };
  if (status) status = copy();

  lock.lock();
  to->is_forming = false;
  TM_TRY(status);
  to->record.is_moved = true;
  TM_TRY(OpenLogs(*to));
  const CaptureRecord before = from.record;
  std::erase_if(moving, [&](const auto& member) {
    return !to->record.feeds.insert(from.record.feeds.extract(member->feed_id())).inserted;
  });
  is_dirty_ = true;
  if (Status saved = Save(); !saved) {
    from.record = before;
    to->record.feeds.clear();
    return saved;
  }
  if (moving.empty()) return {};
  (void)WriteRoll(SpareRollOf(record.slot), {to->record});
  has_moved_ = true;
  for (const auto& member : moving) {
    to->capture->members().Add(member);
    from.capture->members().Remove(member);
    std::exchange(moves_[member->feed_id()], {}).request_stop();
  }
  LogWarning(Error{fmt::format("the change log is full, so {} now reads the slot {}, which keeps "
                               "the server's log",
                               LabelOf(moving), record.slot),
                   "get it moving, or cancel it"});
  to->capture->Start();
  return {};
}

std::shared_ptr<void> Captures::TakeWarmUpTurn() {
  const std::lock_guard lock(warm_up_mutex_);
  if (!warm_up_turn_.expired()) return nullptr;
  auto turn = std::make_shared<bool>();
  warm_up_turn_ = turn;
  return turn;
}

}  // namespace tidemark::pg
