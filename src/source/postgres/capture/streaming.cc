// One try of a capture: where it starts, and what runs while it streams.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/background.h"
#include "base/contained.h"
#include "base/log.h"
#include "log/reader.h"
#include "pg/query_batch.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/capture/capture.h"
#include "source/postgres/capture/fetcher.h"
#include "source/postgres/capture/gap.h"
#include "source/postgres/capture/recorder.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

constexpr Duration kHeartbeatIntervalAtRest = 10s;
constexpr Duration kTidyRetryInterval = 30s;

// Takes tables out of our own publication: at once those whose updates have begun to fail, and now
// and then those that a feed has left behind. That waits for locks, which heartbeats must not, so
// it has a thread of its own. For one thread.
class Unpublisher {
 public:
  Unpublisher(const Capture::Options& options, Heartbeat& heartbeat)
      : options_(options), heartbeat_(heartbeat) {}

  // Whether a table's updates have begun to fail. This waits for no lock, so it may run while the
  // other thread works.
  Result<bool> Look(Connection& connection) const {
    if (!options_.access.owns_publication) return false;
    return HasUnsafe(connection, options_.access.publication);
  }

  // `has_unsafe` is from Look, and may be out of date. That is harmless: UnpublishUnsafe looks
  // again, and a finding that is ignored while the other thread works is made again by the next
  // Look.
  void Advance(bool has_unsafe) {
    if (const auto done = background_.Take()) {
      const std::string error = *done ? "" : done->error().cause;
      if (std::exchange(error_, error) != error && !*done) LogWarning(done->error());
    }
    const Access& access = options_.access;
    if (!access.owns_publication || background_.is_busy()) return;
    const bool tidies = options_.publication->is_untidy() && MonotonicNow() >= tidy_due_;
    if (!has_unsafe && !tidies) return;
    if (!has_unsafe) tidy_due_ = MonotonicNow() + kTidyRetryInterval;
    background_.Start([this, &access, has_unsafe](const std::stop_token& stop) -> Result<bool> {
      Connection own = access.pool->Attach(PoolUse::kCapture, stop);
      if (!has_unsafe) return options_.publication->Tidy(own);
      TM_ASSIGN(const bool has_found, UnpublishUnsafe(own, access.publication));
      if (has_found) heartbeat_.Hasten();
      return has_found;
    });
  }

 private:
  const Capture::Options& options_;
  Heartbeat& heartbeat_;
  std::string error_;
  Instant tidy_due_ = MonotonicNow() + 5s;
  Background<bool> background_;
};

struct SlotPlace {
  Lsn confirmed;
  std::string instance;  // Of the server that has the slot.
};

Result<SlotPlace> ReadSlotPlace(Connection& catalog, const std::string& name) {
  std::optional<SlotInfo> slot;
  std::string instance;
  QueryBatch batch(catalog);
  batch.Add(slot, [&] { return ReadSlot(catalog, name); });
  batch.Add(instance, [&] { return catalog.Instance(); });
  TM_TRY(batch.Run());
  return SlotPlace{slot.value_or(SlotInfo()).confirmed, std::move(instance)};
}

}  // namespace

Status Capture::Stream(Request& request, ChildStop& running) {
  const std::stop_token stop = running.token();
  TM_ASSIGN(Connection catalog, access().pool->Connect(PoolUse::kCapture, stop));
  std::string identity;
  Standbys standbys;
  QueryBatch server(catalog);
  server.Add(identity, [&] { return ReadIdentity(catalog); });
  server.Add(standbys, [&] { return ReadStandbys(catalog, access().slot); });
  TM_TRY(server.Run());
  if (identity != options_.identity) {
    return Error{fmt::format("the slot {} belongs to {}, and SOURCE is {}", access().slot,
                             options_.identity, identity),
                 "give the SOURCE that the feeds were created with"};
  }
  TM_TRY(RefuseStandby(catalog));
  if (standbys.conflict) return *standbys.conflict;
  // The connection that a feed has opened may have closed while it waited. Another then takes its
  // place, unless the slot is temporary and so needs that very connection.
  std::optional<Connection> given = std::exchange(request.replication, {});
  if (given) given->set_stop(stop);
  Result<Timeline> known = given ? ReadTimeline(*given) : Error();
  if (!known && (!given || !access().temporary)) {
    TM_ASSIGN(given, OpenReplication(access(), catalog));
    known = ReadTimeline(*given);
  }
  TM_ASSIGN(const Timeline timeline, std::move(known));
  Connection replication = *std::move(given);
  board_.Post([&](Board::Facts& facts) {
    facts.standbys = standbys;
    facts.timeline = timeline;
  });

  // The feeds share the stream, so one that wants no bulk reading rules it out.
  const auto bulk_workers = [this] {
    size_t most = 0;
    for (const Member::State& member : members_.States()) {
      if (member.interest == nullptr) continue;
      if (member.interest->bulk_workers == 0) return size_t{0};
      most = std::max(most, member.interest->bulk_workers);
    }
    return most == 0 ? kCatchUpWorkers : most;
  };
  SlotStream stream(access(), catalog, confirmation_, options_.space.backlog, bulk_workers);
  std::unique_lock pause = keeper_.Pause();
  TM_ASSIGN(const Position start,
            request.replaces_slot ? MakeSlot(catalog, replication) : ChooseStart(catalog, request));
  // If the server restarts after this read, the stream cannot start on its connection. So `place`
  // is from the server that streams.
  TM_ASSIGN(SlotPlace place, ReadSlotPlace(catalog, access().slot));
  confirmation_.Reset(place.confirmed);
  TM_TRY(stream.Start(std::move(replication), start.lsn));
  fetcher_ = {};
  instance_.clear();
  TM_ASSIGN(const changelog::Notes notes, BeginLogAt(start));
  instance_ = std::move(place.instance);
  pause.unlock();

  changelog::Writer writer(changes_, stop);
  Recorder recorder(
      {access(), catalog, members_, *options_.publication, heartbeat_, board_, changes_, writer},
      stream, start, [this] { return HeartbeatInterval(); });
  // The fetcher relies on the first look. That look must not wait for room, since the feeds that
  // would make some wait for the capture to start.
  TM_TRY(writer.WithoutWaiting([&] { return recorder.Begin(notes); }));
  board_.Post([&](Board::Facts& facts) {
    if (facts.passed == 0)
      facts.known_from = request.replaces_slot ? 0 : facts.survey->snapshot.past;
  });
  changes_.SetFailure({});
  StartFetcher();
  Status beaten;
  std::jthread beater([&, context = LogContext()](const std::stop_token& done) {
    SetLogContext(context);
    beaten = Contained([&] { return Beat(done); });
    running.Stop();
  });
  {
    const std::lock_guard lock(mutex_);
    is_starting_ = is_final_ = false;
    is_streaming_ = request.is_done = true;
    failure_.reset();
    changed_.notify_all();
  }
  keeper_.Wake();

  const Status recorded = recorder.Run();
  beater = {};
  return recorded.error().stopped() ? beaten : recorded;
}

// After a crash in this function, the new slot fits neither the log nor any checkpoint, so the next
// try finds a gap again.
Result<Position> Capture::MakeSlot(Connection& catalog, Connection& replication) {
  // A slot that nothing depends on was left by a crash. Any other may be in use by a newer copy of
  // this process, whose session must not be ended.
  TM_TRY(DropSlot(catalog, access().slot, !has_begun()));
  TM_ASSIGN(const Lsn start, CreateSlot(replication, catalog, access().slot, access().temporary));
  TM_ASSIGN(const Timestamp now, replication.ServerTime());
  const Timestamp last = changes_.newest().time;
  return Position{start, std::max(now, last.Next().Next())};
}

// The log's end is the place to go on from, unless a crash has cut the log short, or a failover has
// cut the server's. The slot's own position, or the lowest checkpoint after it, may then do.
Result<Position> Capture::ChooseStart(Connection& catalog, Request& request) {
  if (request.rereads) {
    TM_ASSIGN(request.refusal, FindGap(catalog, access(), *request.rereads));
    if (!request.refusal) return *request.rereads;
  }
  TM_ASSIGN(const SlotPlace place, ReadSlotPlace(catalog, access().slot));
  const auto& [confirmed, instance] = place;
  std::vector<Position> candidates;
  if (const std::optional<changelog::Place> end = changes_.end()) {
    if (instance == instance_ && !request.rereads) return PositionOf(end->mark);
    candidates.push_back(PositionOf(end->mark));
    const auto reader = changelog::Reader::OpenAt(changes_, confirmed.value);
    if (reader && (*reader)->start().mark.position == confirmed.value)
      candidates.push_back(PositionOf((*reader)->start().mark));
  }
  std::optional<Position> lowest;
  const auto rank = [&](const Position& one) { return std::pair(one.lsn < confirmed, one.lsn); };
  for (const Member::State& member : members_.States()) {
    if (member.checkpoint && (!lowest || rank(*member.checkpoint) < rank(*lowest)))
      lowest = member.checkpoint;
  }
  if (lowest) candidates.push_back(*lowest);

  std::string cause = fmt::format("the slot {} has no position to go on from", access().slot);
  for (const Position& candidate : candidates) {
    TM_ASSIGN(const auto gap, FindGap(catalog, access(), candidate));
    if (!gap) return candidate;
    cause = *gap;
  }
  return Gap(std::move(cause));
}

// Returns the notes that stand at the start.
Result<changelog::Notes> Capture::BeginLogAt(const Position& start) {
  auto reader = changelog::Reader::OpenAt(changes_, start.lsn.value);
  if (!reader && reader.error().kind != ErrorKind::kLogLost) return reader.error();
  if (!reader || (*reader)->start().mark != MarkOf(start)) {
    reader = nullptr;
    TM_TRY(changes_.StartAt(MarkOf(start)));
    return changelog::Notes();
  }
  const changelog::Place place = (*reader)->start();
  changelog::Notes notes = (*reader)->TakeNotes();
  reader = nullptr;
  TM_TRY(changes_.Rewind(place, notes));
  return notes;
}

void Capture::StartFetcher() {
  if (fetcher_.joinable() || !changes_.end()) return;
  // The values must fit the changes before any feed reads them.
  const Status cut = CutValues(changes_, values_);
  values_.SetFailure(cut ? std::nullopt : std::optional(cut.error()));
  fetcher_ = std::jthread([this, context = LogContext()](const std::stop_token& stop) {
    SetLogContext(context);
    FetchValues({access(), options_.space.fetches, members_, heartbeat_, board_, changes_, values_},
                stop);
  });
}

// No full log can hold this thread up. So it also notices a server that shuts down, or comes to
// take the capture for a synchronous standby, and a table whose updates have begun to fail.
Status Capture::Beat(const std::stop_token& stop) {
  Connection connection = access().pool->Attach(PoolUse::kCapture, stop);
  Unpublisher unpublisher(options_, heartbeat_);
  const auto inspect = [&]() -> Status {
    Standbys standbys;
    bool has_unsafe = false;
    QueryBatch batch(connection);
    batch.Add(standbys, [&] { return ReadStandbys(connection, access().slot); });
    batch.Add(has_unsafe, [&] { return unpublisher.Look(connection); });
    TM_TRY(batch.Run());
    if (standbys.conflict) return *standbys.conflict;
    board_.Post([&](Board::Facts& facts) { facts.standbys = standbys; });
    unpublisher.Advance(has_unsafe);
    return {};
  };
  return heartbeat_.Run(connection, inspect, [this] { return HeartbeatInterval(); });
}

// A bounded feed ends at the first transaction past end_time, so a heartbeat is written just then.
Duration Capture::HeartbeatInterval() const {
  Duration interval = kHeartbeatIntervalAtRest;
  for (const Member::State& member : members_.States()) {
    if (!member.is_attached) continue;
    interval = std::min(interval, member.heartbeat_interval);
    if (!member.end_time) continue;
    const Duration left(member.end_time->wall_nanos - Timestamp::Now().wall_nanos);
    interval = std::min<Duration>(interval, left > 0s ? left + 1ms : 1s);
  }
  return interval;
}

}  // namespace tidemark::pg
