#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "source/postgres/capture/standbys.h"
#include "source/postgres/capture/timeline.h"
#include "source/postgres/catalog/image.h"
#include "source/snapshot.h"

namespace tidemark::pg {

// The capture's latest look, which may be far ahead of a feed's place in the log.
struct Survey {
  CatalogImage image;
  Snapshot snapshot;
  // The leaves whose Coverage waits for a writer, and the session of one such writer.
  std::map<Oid, int64_t> awaited;
};

// How far back the log has all of a table's changes. The fields are those of its Coverage.
struct Reach {
  Timestamp since;
  bool was_awaited = false;
};
using ReachByTable = std::map<Oid, Reach>;

// What a capture's threads know of the present, for each other and for its feeds. For any number of
// threads.
class Board {
 public:
  struct Facts {
    std::shared_ptr<const Survey> survey;       // Null until the first look.
    std::shared_ptr<const ReachByTable> reach;  // Null until the first heartbeat.
    uint64_t looked = 0;  // The last ticket of WantLook from before that look began.
    uint64_t passed = 0;  // The last own heartbeat that the log has.
    // Unless zero, an earlier process may have logged transactions with older ids than this.
    uint32_t known_from = 0;
    Standbys standbys;
    Timeline timeline;
  };

  Facts facts() const {
    const std::lock_guard lock(mutex_);
    return facts_;
  }
  std::shared_ptr<const Survey> survey() const {
    const std::lock_guard lock(mutex_);
    return facts_.survey;
  }
  Standbys standbys() const {
    const std::lock_guard lock(mutex_);
    return facts_.standbys;
  }
  template <typename Change>
  void Post(Change change) {
    const std::lock_guard lock(mutex_);
    change(facts_);
    posted_.notify_all();
  }
  // Returns whether the condition has come true within `timeout`.
  template <typename Condition>
  bool Await(Condition condition, Duration timeout, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    return posted_.wait_for(lock, stop, timeout, [&] { return condition(facts_); });
  }

  // The stream can show a transaction before queries see it. These three keep the logged ones for
  // which that may still be so.
  void AddUnseen(uint32_t xid) {
    const std::lock_guard lock(mutex_);
    unseen_.push_back(xid);
  }
  void RemoveSeen(const Snapshot& snapshot) {
    const std::lock_guard lock(mutex_);
    std::erase_if(unseen_, [&](uint32_t xid) { return snapshot.Sees(xid); });
  }
  std::vector<uint32_t> unseen() const {
    const std::lock_guard lock(mutex_);
    return unseen_;
  }

  // Asks for a look after the next transaction, even if slow looks have made a rest due. Returns a
  // ticket.
  uint64_t WantLook() { return ++looks_wanted_; }
  uint64_t looks_wanted() const { return looks_wanted_; }

 private:
  std::atomic<uint64_t> looks_wanted_ = 0;
  mutable std::mutex mutex_;
  std::condition_variable_any posted_;
  Facts facts_;
  std::vector<uint32_t> unseen_;
};

}  // namespace tidemark::pg
