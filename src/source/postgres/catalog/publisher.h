#pragma once

#include <functional>
#include <map>
#include <vector>

#include "base/background.h"
#include "source/postgres/catalog/table_set.h"
#include "source/postgres/config.h"
#include "source/table_status.h"

namespace tidemark::pg {

// Keeps the feed's own publication equal to its tables. That may wait for locks, so it is done on
// another thread and connection, and a table that is locked is left for a later try. For one
// thread. The constructor's references must outlive the publisher.
class Publisher {
 public:
  // `on_done` is called on the other thread, when Advance has something to take up.
  Publisher(const Config& config, TableSet& tables, std::function<void()> on_done)
      : config_(config), tables_(tables), on_done_(std::move(on_done)) {}

  // Notes that tables may have joined or left.
  void NoteChanges() {
    is_exact_ = is_work_current_ = false;
    due_ = {};
  }
  // Records the memberships that the last try has made, and starts another try if one is due.
  // The tables `troubled` are left as they are.
  void Advance(const std::map<Oid, TableTrouble>& troubled);

  // Whether the publication has the feed's tables and no others.
  bool is_exact() const { return is_exact_; }
  const std::map<Oid, TableTrouble>& troubles() const { return troubles_; }

 private:
  // Copies of what the other thread needs, and what it has found.
  struct Work {
    std::vector<WatchedTable> unpublished;
    std::vector<Oid> partitioned;
    std::vector<Oid> relations;
    bool tidies = false;  // Also publish `partitioned`, and unpublish all but `relations`.
    std::map<Oid, TableTrouble> troubles;
  };

  Status Publish(Work& work, const std::stop_token& stop) const;
  void TakeUp(const Status& outcome);

  const Config& config_;
  TableSet& tables_;
  const std::function<void()> on_done_;
  bool is_exact_ = false;
  bool is_work_current_ = false;  // No table has joined or left since the work began.
  Instant due_;
  std::map<Oid, TableTrouble> troubles_;
  Work work_;  // The other thread's, while that runs.
  Background<void> background_;
};

}  // namespace tidemark::pg
