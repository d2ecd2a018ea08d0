#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "store/catalog.h"
#include "store/ranges.h"
#include "store/recent_writes.h"
#include "store/timeline.h"

namespace tidemark::store {

// What one transaction asks the Committer to check and write.
struct CommitRequest {
  Timestamp snapshot;
  // The commit fails if any of `rows` or `table_ids` has changed since the snapshot.
  std::vector<std::string_view> rows;  // Sorted, and including the rows of `pairs`.
  std::vector<uint32_t> table_ids;
  // The commit also fails if another commit has locked one of these rows since the snapshot.
  std::vector<std::string_view> locked_rows;

  Pairs pairs;
  std::vector<Descriptor> descriptors;
  std::vector<Split> splits;
};

// Checks and writes commits, in the order in which they arrive. The first caller in the queue does
// this work for all that wait behind it, with one sync (group commit). If two concurrent
// transactions change one row, the later gets SQLSTATE 40001. For any number of threads.
class Committer {
 public:
  // A place in the queue of commits. Destroying an unused turn gives the place up.
  class Turn {
   public:
    explicit Turn(Committer& committer) : committer_(committer) {}
    Turn(const Turn&) = delete;
    ~Turn();

   private:
    friend class Committer;
    Committer& committer_;
    std::condition_variable_any changed_;
    CommitRequest* request_ = nullptr;
    bool in_group_ = false;
    std::optional<Status> outcome_;
  };

  Committer(Engine& engine, Timeline& timeline, Catalog& catalog, RangeMap& ranges,
            RecentWrites& recent)
      : engine_(engine), timeline_(timeline), catalog_(catalog), ranges_(ranges), recent_(recent) {}

  // Waits to be first in the queue. Nothing else commits until the turn is used or destroyed, so a
  // transaction that starts now cannot conflict.
  Result<std::unique_ptr<Turn>> TakeTurn(const std::stop_token& stop);
  // Commits the request. On success the commit is durable. If the result is a stop, nothing was
  // written. `turn` may be null.
  Status Write(CommitRequest& request, std::unique_ptr<Turn> turn, const std::stop_token& stop);
  // The length of the queue. For tests.
  size_t waiting();

 private:
  void Leave(Turn& turn);
  std::vector<Turn*> FormGroup();
  std::vector<Status> WriteGroup(const std::vector<Turn*>& group);
  Status CheckTables(const CommitRequest& request) const;
  Status CheckRows(const CommitRequest& request);
  Timestamp& LockedAt(std::string_view row);
  Status WriteAccepted(const std::vector<CommitRequest*>& requests);

  Engine& engine_;
  Timeline& timeline_;
  Catalog& catalog_;
  RangeMap& ranges_;
  RecentWrites& recent_;

  std::mutex mutex_;
  std::deque<Turn*> queue_;
  // When each row was last locked, indexed by the row's hash. A collision only causes a needless
  // conflict. Only the first caller in the queue uses this.
  std::vector<Timestamp> locked_at_;
};

}  // namespace tidemark::store
