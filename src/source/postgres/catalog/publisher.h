#pragma once

#include <functional>
#include <map>
#include <vector>

#include "base/background.h"
#include "source/postgres/capture/shared_publication.h"
#include "source/postgres/catalog/table_set.h"
#include "source/postgres/config.h"
#include "source/table_status.h"

namespace tidemark::pg {

// Publishes the feed's new tables, and has those unpublished that no feed claims any more. That may
// wait for locks, so it is done on another thread and connection, and a table that is locked is
// left for a later try. For one thread. The constructor's references must outlive the publisher.
class Publisher {
 public:
  // `on_done` is called on the other thread, when Advance has something to take up.
  Publisher(const Config& config, TableSet& tables, SharedPublication& publication,
            std::function<void()> on_done)
      : config_(config), tables_(tables), publication_(publication), on_done_(std::move(on_done)) {}

  // Notes that tables may have joined or left.
  void NoteChanges() {
    is_exact_ = is_work_current_ = false;
    due_ = {};
  }
  // Records the memberships that the last try has made, and starts another try if one is due.
  // The tables `troubled` are left as they are. The feed must have claimed its tables.
  void Advance(const std::map<Oid, TableTrouble>& troubled);

  // Whether the publication has the feed's tables, and none that no feed claims.
  bool is_exact() const { return is_exact_; }
  const std::map<Oid, TableTrouble>& troubles() const { return troubles_; }

 private:
  // Copies of what the other thread needs, and what it has found.
  struct Work {
    std::vector<WatchedTable> unpublished;
    std::vector<Oid> partitioned;
    bool tidies = false;  // Also publish `partitioned`, and tidy the publication.
    std::map<Oid, TableTrouble> troubles;
  };

  Status Publish(Work& work, const std::stop_token& stop) const;
  void TakeUp(const Status& outcome);

  const Config& config_;
  TableSet& tables_;
  SharedPublication& publication_;
  const std::function<void()> on_done_;
  bool is_exact_ = false;
  bool is_work_current_ = false;  // No table has joined or left since the work began.
  Instant due_;
  std::map<Oid, TableTrouble> troubles_;
  Work work_;  // The other thread's, while that runs.
  Background<void> background_;
};

}  // namespace tidemark::pg
