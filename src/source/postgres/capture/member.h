#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "source/postgres/state.h"
#include "spec/source_options.h"
#include "spec/targets.h"

namespace tidemark::pg {

// What one feed needs of its capture.
struct Interest {
  Targets targets;
  std::set<TablePath> names;  // See FeedCatalog::names.
  std::set<Oid> roots;        // The feed's tables, whatever they are called by now.
  // The tables with a problem that may be mended with no trace in their stamps, as by a grant.
  std::set<Oid> doubted;
  std::set<Oid> remembered;  // The tables that its rules have to find again.
  bool fetches_all = false;  // The feed wants the unchanged large values of all its tables.
  std::set<Oid> fetched;     // Otherwise, the tables whose unchanged large values it wants.
  size_t bulk_workers = kCatchUpWorkers;  // Zero keeps the capture on the stream.
  bool is_exact_copy = false;  // The feed has to learn of a rewrite before the rows that follow it.

  bool Matches(const ListedTable& table) const {
    return names.contains(table.path) ||
           (!table.is_partition && targets.MatchesPattern(table.path));
  }
  bool Fetches(const ListedTable& table) const {
    return fetches_all ? roots.contains(table.oid) || Matches(table) : fetched.contains(table.oid);
  }
  bool operator==(const Interest&) const = default;
};

// A feed as its capture knows it, whether the feed runs or not. For any number of threads.
class Member {
 public:
  struct State {
    int64_t job_id = 0;
    // Null until the feed's record has been read. Until then the feed may need anything.
    std::shared_ptr<const Interest> interest;
    // The feed needs all that follows this. Nothing while it is new, and once it has met a gap.
    std::optional<Position> checkpoint;
    bool streams_only_own = false;  // As of the checkpoint that the process began with.

    // These are set while an attempt runs.
    bool is_attached = false;
    bool is_reading = false;  // Its readers keep what it still needs of the logs.
    Duration heartbeat_interval{};
    std::optional<Timestamp> end_time;
  };

  Member(std::string feed_id, bool is_durable)
      : feed_id_(std::move(feed_id)), is_durable_(is_durable) {}

  const std::string& feed_id() const { return feed_id_; }
  bool is_durable() const { return is_durable_; }

  State state() const {
    const std::lock_guard lock(mutex_);
    return state_;
  }
  template <typename Change>
  void Edit(Change change) {
    const std::lock_guard lock(mutex_);
    change(state_);
  }

  // Notes that the feed has read all that it can and waits for its capture, or that it goes on.
  void NoteWaiting(bool waits) { idle_at_ = waits ? Instant::max() : MonotonicNow(); }
  bool was_idle_lately() const {
    return idle_at_.load() > MonotonicNow() - std::chrono::milliseconds(400);
  }

 private:
  const std::string feed_id_;
  const bool is_durable_;
  std::atomic<Instant> idle_at_{};
  mutable std::mutex mutex_;
  State state_;
};

// The members of one capture. For any number of threads.
class Members {
 public:
  using List = std::vector<std::shared_ptr<Member>>;

  List list() const {
    const std::lock_guard lock(mutex_);
    return list_;
  }
  std::vector<Member::State> States() const {
    std::vector<Member::State> states;
    for (const auto& member : list()) states.push_back(member->state());
    return states;
  }
  // Null if the feed is no member.
  std::shared_ptr<Member> Find(const std::string& feed_id) const {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(list_, feed_id, &Member::feed_id);
    return found == list_.end() ? nullptr : *found;
  }
  void Add(std::shared_ptr<Member> member) {
    const std::lock_guard lock(mutex_);
    list_.push_back(std::move(member));
  }
  void Remove(const std::shared_ptr<Member>& member) {
    const std::lock_guard lock(mutex_);
    std::erase(list_, member);
  }

  // A feed whose creation a crash has cut short may have published tables that no look has seen.
  std::atomic<bool> may_have_unseen_tables = false;

 private:
  mutable std::mutex mutex_;
  List list_;
};

}  // namespace tidemark::pg
