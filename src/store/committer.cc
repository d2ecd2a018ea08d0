#include "store/committer.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "sql/sqlstate.h"

namespace tidemark::store {
namespace {

constexpr size_t kGroupBytesMax = 4 * kMiB;
constexpr size_t kLockSlots = 65536;

Error Conflict(std::string_view what) {
  return SqlError(
      sqlstate::kSerializationFailure,
      fmt::format("could not serialize access: another transaction has changed {}", what),
      "run the transaction again");
}

}  // namespace

Committer::Turn::~Turn() {
  const std::lock_guard lock(committer_.mutex_);
  if (!outcome_) committer_.Leave(*this);
}

void Committer::Leave(Turn& turn) {
  std::erase(queue_, &turn);
  if (!queue_.empty()) queue_.front()->changed_.notify_one();
}

Result<std::unique_ptr<Committer::Turn>> Committer::TakeTurn(const std::stop_token& stop) {
  auto turn = std::make_unique<Turn>(*this);
  std::unique_lock lock(mutex_);
  queue_.push_back(turn.get());
  if (!turn->changed_.wait(lock, stop, [&] { return queue_.front() == turn.get(); }))
    return Stopped();
  return turn;
}

Status Committer::Write(CommitRequest& request, std::unique_ptr<Turn> turn,
                        const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (turn == nullptr) {
    turn = std::make_unique<Turn>(*this);
    queue_.push_back(turn.get());
  }
  turn->request_ = &request;
  const auto can_proceed = [&] { return turn->outcome_ || queue_.front() == turn.get(); };
  if (!turn->changed_.wait(lock, stop, can_proceed) && !turn->in_group_) {
    Leave(*turn);
    return Stopped();
  }
  turn->changed_.wait(lock, can_proceed);
  if (turn->outcome_) return *turn->outcome_;

  const std::vector<Turn*> group = FormGroup();
  lock.unlock();
  std::vector<Status> outcomes = WriteGroup(group);
  lock.lock();
  for (Status& outcome : outcomes) {
    queue_.front()->outcome_ = std::move(outcome);
    queue_.front()->changed_.notify_one();
    queue_.pop_front();
  }
  if (!queue_.empty()) queue_.front()->changed_.notify_one();
  return *turn->outcome_;
}

size_t Committer::waiting() {
  const std::lock_guard lock(mutex_);
  return queue_.size();
}

// A request that changes descriptors ends its group, so that the requests after it are checked
// against the changed catalog.
std::vector<Committer::Turn*> Committer::FormGroup() {
  std::vector<Turn*> group;
  size_t bytes = 0;
  for (Turn* turn : queue_) {
    if (turn->request_ == nullptr) break;
    bytes += turn->request_->pairs.size_bytes();
    if (!group.empty() && bytes > kGroupBytesMax) break;
    turn->in_group_ = true;
    group.push_back(turn);
    if (!turn->request_->descriptors.empty()) break;
  }
  return group;
}

std::vector<Status> Committer::WriteGroup(const std::vector<Turn*>& group) {
  std::vector<Status> outcomes;
  std::vector<CommitRequest*> accepted;
  absl::flat_hash_set<std::string_view> claimed;
  for (const Turn* turn : group) {
    CommitRequest& request = *turn->request_;
    Status status = CheckTables(request);
    if (status && !claimed.empty() &&
        std::ranges::any_of(request.rows, [&](auto row) { return claimed.contains(row); })) {
      status = Conflict("one of its rows");
    }
    if (status) status = CheckRows(request);
    if (status) accepted.push_back(&request);
    if (status && turn != group.back()) claimed.insert(request.rows.begin(), request.rows.end());
    outcomes.push_back(std::move(status));
  }
  if (accepted.empty()) return outcomes;
  const Status written = WriteAccepted(accepted);
  for (Status& outcome : outcomes) {
    if (outcome) outcome = written;
  }
  return outcomes;
}

Status Committer::CheckTables(const CommitRequest& request) const {
  for (const uint32_t id : request.table_ids) {
    const DescriptorPtr seen = catalog_.At(id, request.snapshot);
    if (seen != catalog_.At(id, kLatest)) {
      return Conflict(fmt::format("the definition of \"{}\"", seen->name));
    }
  }
  for (const Descriptor& table : request.descriptors) {
    const DescriptorPtr same_name = catalog_.Named(table.name, kLatest);
    if (!table.dropped && same_name && same_name != catalog_.Named(table.name, request.snapshot)) {
      return Conflict(fmt::format("which table is named \"{}\"", table.name));
    }
  }
  return {};
}

Timestamp& Committer::LockedAt(std::string_view row) {
  locked_at_.resize(kLockSlots);
  return locked_at_[std::hash<std::string_view>()(row) % kLockSlots];
}

Status Committer::CheckRows(const CommitRequest& request) {
  for (const std::string_view row : request.locked_rows) {
    if (LockedAt(row) > request.snapshot) return Conflict("or locked one of its rows");
  }
  std::optional<Cursor> cursor;
  Range range;
  for (const std::string_view row : request.rows) {
    if (row >= range.span.end) {
      const auto found = ranges_.Find(row);
      if (!found) continue;  // This transaction creates the table.
      range = *found;
    }
    if (range.newest_write <= request.snapshot) continue;
    if (!cursor) cursor.emplace(engine_, Span{"", PrefixEnd(request.rows.back())});
    for (cursor->Seek(row); cursor->valid() && (*cursor)->row == row; cursor->SkipFamily()) {
      if ((*cursor)->timestamp > request.snapshot) return Conflict("one of its rows");
    }
    TM_TRY(cursor->status());
  }
  return {};
}

Status Committer::WriteAccepted(const std::vector<CommitRequest*>& requests) {
  TM_ASSIGN(const std::vector<Timestamp> timestamps, timeline_.BeginCommits(requests.size()));
  Batch batch(engine_);
  for (size_t index = 0; index < requests.size(); ++index) {
    CommitRequest& request = *requests[index];
    for (Descriptor& table : request.descriptors) {
      table.valid_from = timestamps[index];
      catalog_.Stage(table, batch);
    }
    for (const Split& split : request.splits) RangeMap::Stage(split, batch);
    PairReader pairs(request.pairs, timestamps[index]);
    while (const auto version = pairs.Next()) batch.Put(*version);
  }
  if (const Status written = batch.Write(true); !written) {
    // The commits may be in the log, and appear after a restart, so no feed may resolve past them.
    const Error failure = written.error().In("the store stands still until a restart");
    LogWarning(failure);
    timeline_.AbandonCommits(failure);
    return written.error().In("it is not known whether the transaction has committed");
  }

  std::vector<std::shared_ptr<const Commit>> commits;
  for (size_t index = 0; index < requests.size(); ++index) {
    CommitRequest& request = *requests[index];
    for (const Split& split : request.splits) ranges_.Add(split);
    for (Descriptor& table : request.descriptors) {
      catalog_.Publish(std::make_shared<Descriptor>(std::move(table)));
    }
    for (const std::string_view row : request.locked_rows) LockedAt(row) = timestamps[index];
    if (!request.descriptors.empty()) request.table_ids.push_back(kAnyDefinition);
    ranges_.NoteWrites(request.pairs, timestamps[index]);
    recent_.Add(commits.emplace_back(std::make_shared<Commit>(
        Commit{timestamps[index], std::move(request.table_ids), std::move(request.pairs)})));
  }
  timeline_.EndCommits();
  for (const auto& commit : commits) recent_.Wake(*commit);
  return {};
}

}  // namespace tidemark::store
