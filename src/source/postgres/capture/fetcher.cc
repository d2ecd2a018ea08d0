#include "source/postgres/capture/fetcher.h"

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <utility>

#include "base/contained.h"
#include "base/wait.h"
#include "log/reader.h"
#include "source/postgres/capture/records.h"
#include "source/postgres/capture/value_prover.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;
using changelog::Kind;
using changelog::Mark;
using changelog::Reader;

// A restart goes on at the last End, so one is written this often even if nothing is fetched.
constexpr Duration kEndInterval = 10s;
constexpr size_t kReleaseBytes = 256 * kKiB;
// Table versions are never freed, so the fetcher starts afresh when it has this many old ones.
constexpr size_t kStaleVersionsMax = 1000;

// Guesses which of the table's present columns a Relation message has. Each feed checks the guess.
TableVersion GuessVersion(const Relation& relation, const TableFacts& facts) {
  const std::vector<Attribute>& live = facts.DefinitionOf(relation.oid).columns;
  std::vector<size_t> places;
  for (const Relation::Attribute& sent : relation.attributes)
    places.push_back(std::ranges::find(live, sent.name, &Attribute::name) - live.begin());
  const bool is_renamed =
      !std::ranges::is_sorted(places) || std::ranges::count(places, live.size());
  const bool goes_by_place =
      is_renamed &&
      (places.size() == live.size() ||
       (places.size() < live.size() && facts.DefinitionOf(relation.oid).dropped == 0));

  TableVersion version{.table_id = facts.listed.oid};
  const std::vector<Attribute>& of_root = facts.DefinitionOf(facts.listed.oid).columns;
  for (const Relation::Attribute& sent : relation.attributes) {
    const size_t position = version.columns.size();
    const size_t place = goes_by_place ? position : places[position];
    const auto column = place == live.size()
                            ? of_root.end()
                            : std::ranges::find(of_root, live[place].name, &Attribute::name);
    version.columns.push_back({sent.name,
                               sent.type_oid,
                               sent.type_modifier,
                               {},
                               column == of_root.end() ? UINT32_MAX : column->id});
    if (sent.in_identity) version.key.push_back(position);
  }
  return version;
}

// One try at fetching, from where the log of values ends.
class Fetcher {
 public:
  Fetcher(const FetcherParts& parts, Reader& changes, Connection& connection)
      : parts_(parts),
        changes_(changes),
        stop_(connection.stop()),
        values_(parts.values, stop_),
        prover_(parts.access, connection, parts.space, parts.heartbeat, values_) {}

  // Succeeds if it is to start afresh.
  Status Run() {
    for (const auto& [key, note] : changes_.TakeNotes()) {
      if (key.first == kRelationNote) relations_[key.second].note = note;
    }
    changes_.Want(kLacksValueTable);
    if (const Mark& start = changes_.start().mark; start.position > parts_.values.newest().position)
      prover_.AddEnd(start);
    while (true) {
      const auto record = changes_.Next();
      if (!record) {
        TM_TRY(prover_.Release(true));
        if (record.error().kind == ErrorKind::kLogLost) return record.error();
        // The capture has failed. If it streams again, it first stops this thread.
        TM_TRY(Sleep(100ms, stop_));
      } else if (*record != nullptr) {
        TM_TRY(Take(**record));
      } else {
        TM_TRY(Release());
        if (prover_.is_idle() && !is_lacking_ && stale_versions_ > kStaleVersionsMax) return {};
        TM_TRY(changes_.Await(prover_.is_idle() ? kForever : 100ms, stop_));
      }
    }
  }

 private:
  struct Announced {
    std::string note;
    const TableVersion* version = nullptr;  // Null until an update of it has been fetched for.
    bool is_wanted = false;
    Instant judged_at;
  };

  Status Take(const changelog::Record& record) {
    if (stop_.stop_requested()) return Stopped();
    switch (record.kind) {
      case Kind::kBegin: {
        TM_ASSIGN(open_, DecodeBegin(record.bytes));
        return {};
      }
      case Kind::kEnd:
        return OnEnd(changelog::MarkOf(record));
      case Kind::kNote:
        if (record.bytes.front() == kRelationNote) OnRelation(record.table, record.bytes.substr(1));
        return {};
      case Kind::kData:
        break;
    }
    if (record.table == kLacksValueTable) return OnLack(WireReader(record.bytes).Read<Oid>());
    if (record.table == changelog::kEveryTable || (prover_.is_idle() && !is_lacking_)) return {};
    WireReader in(record.bytes);
    const auto lsn = in.Read<uint64_t>();
    TM_ASSIGN(const PgoutputMessage message, decoder_.Decode(in.rest()));
    if (const auto* change = std::get_if<Change>(&message)) return OnChange(*change, lsn);
    const auto* logical = std::get_if<LogicalMessage>(&message);
    const auto number = logical ? parts_.heartbeat.NumberOf(logical->content) : std::nullopt;
    if (!number) return {};
    prover_.NoteHeartbeat(*number);
    return Release();
  }

  Status OnEnd(const Mark& mark) {
    last_time_ = mark.time;
    if (!std::exchange(is_lacking_, false) && mark.time < end_due_) return {};
    end_due_ = {mark.time.wall_nanos + kEndInterval.count()};
    prover_.AddEnd(mark);
    return prover_.held_bytes() == 0 ? Release() : Status();
  }

  void OnRelation(Oid relation, std::string_view note) {
    Announced& announced = relations_[relation];
    if (announced.note == note) return;
    if (announced.version != nullptr) {
      prover_.NoteNewShape(std::max(last_time_, open_.timestamp));
      ++stale_versions_;
    }
    announced = {std::string(note)};
    if (note.empty()) relations_.erase(relation);
  }

  Status OnLack(Oid relation) {
    is_lacking_ = true;
    Announced& announced = relations_[relation];
    const Instant now = MonotonicNow();
    if (now < announced.judged_at + (announced.is_wanted ? 1000ms : 10ms)) return {};
    announced.judged_at = now;
    const std::shared_ptr<const Survey> survey = parts_.board.survey();
    const TableFacts* facts = survey == nullptr ? nullptr : FindWanted(*survey, relation);
    announced.is_wanted = facts != nullptr && !announced.note.empty();
    if (!announced.is_wanted || announced.version != nullptr) return {};
    TM_ASSIGN(const Announcement announcement, DecodeAnnouncement(announced.note));
    TM_ASSIGN(const Relation sent, DecodeRelation(announcement));
    TableVersion version = GuessVersion(sent, *facts);
    announced.is_wanted = !version.key.empty();
    if (!announced.is_wanted) return {};
    announced.version = &versions_.emplace_back(std::move(version));
    changes_.Want(relation);
    return {};
  }

  // The table that holds `relation`, and whose values some feed wants. Null if there is none.
  const TableFacts* FindWanted(const Survey& survey, Oid relation) const {
    const std::vector<Member::State> members = parts_.members.States();
    for (const auto& [root, facts] : *survey.image.tables) {
      if (root != relation && facts->FindLeaf(relation) == nullptr) continue;
      for (const Member::State& member : members) {
        if (member.interest == nullptr || member.interest->Fetches(facts->listed))
          return facts.get();
      }
    }
    return nullptr;
  }

  Status OnChange(const Change& change, uint64_t lsn) {
    const Announced& announced = relations_[change.relation_oid];
    const TableVersion* version = announced.version;
    const auto fits = [&](std::span<const Cell> tuple) {
      return tuple.empty() || tuple.size() == version->columns.size();
    };
    if (version == nullptr || !fits(change.new_cells) || !fits(change.old_cells)) return {};
    // A large key that is unchanged comes only with the old row.
    cells_.assign(change.new_cells.begin(), change.new_cells.end());
    for (const size_t position : version->key) {
      if (!cells_.empty() && cells_[position].is_unavailable() && !change.old_cells.empty())
        cells_[position] = change.old_cells[position];
    }
    Row row{.operation = change.operation,
            .timestamp = open_.timestamp,
            .table = version,
            .cells = cells_,
            .before = change.old_cells,
            .place = {lsn, open_.begin.commit_lsn.value, open_.begin.xid}};
    prover_.NoteChange(row);
    if (!announced.is_wanted || !LacksValue(change) || !HasUnavailable(cells_)) return {};
    row.before = {};
    prover_.Add(row, change.relation_oid);
    changes_.Want(kHeartbeatTable);
    return prover_.held_bytes() < released_bytes_ + kReleaseBytes ? Status() : Release();
  }

  Status Release() {
    TM_TRY(prover_.Release(false));
    released_bytes_ = prover_.held_bytes();
    if (prover_.is_idle()) changes_.Ignore(kHeartbeatTable);
    return {};
  }

  const FetcherParts& parts_;
  Reader& changes_;
  const std::stop_token stop_;
  std::deque<TableVersion> versions_;
  size_t stale_versions_ = 0;
  std::map<Oid, Announced> relations_;
  changelog::Writer values_;
  ValueProver prover_;
  size_t released_bytes_ = 0;  // What the prover still held after the last release.

  PgoutputDecoder decoder_;
  std::vector<Cell> cells_;
  StampedBegin open_;
  bool is_lacking_ = false;  // The open transaction has an update that lacks a value.
  Timestamp last_time_;
  Timestamp end_due_;
};

Mark OldestIn(const changelog::Log& log) {
  return log.oldest().value_or(log.end().value_or(changelog::Place())).mark;
}

}  // namespace

Status CutValues(const changelog::Log& changes, changelog::Log& values) {
  std::optional<changelog::Place> kept;
  if (const auto reader = Reader::OpenAt(values, changes.newest().position))
    kept = (*reader)->start();
  return kept ? values.Rewind(*kept, {}) : values.StartAt(OldestIn(changes));
}

void FetchValues(const FetcherParts& parts, const std::stop_token& stop) {
  bool has_run = !parts.values.end();
  // Where the log of changes is damaged, the fetcher goes on at its end.
  for (bool skips = false; !stop.stop_requested();) {
    const Status status = Contained([&]() -> Status {
      if (std::exchange(has_run, true)) TM_TRY(CutValues(parts.changes, parts.values));
      const uint64_t from =
          std::max(parts.values.newest().position, OldestIn(parts.changes).position);
      TM_ASSIGN(const auto changes, Reader::OpenAt(parts.changes, skips ? UINT64_MAX : from));
      Connection connection = parts.access.pool->Attach(PoolUse::kPiece, stop);
      parts.values.SetFailure({});
      return Fetcher(parts, *changes, connection).Run();
    });
    if (status || status.error().stopped()) continue;
    const bool has_skipped = std::exchange(skips, status.error().kind == ErrorKind::kLogLost);
    if (!skips) parts.values.SetFailure(status.error().In("cannot fetch a large value"));
    if (!skips || has_skipped) (void)Sleep(500ms, stop);
  }
}

}  // namespace tidemark::pg
