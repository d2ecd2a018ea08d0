#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "log/reader.h"
#include "source/postgres/capture/captures.h"
#include "source/postgres/capture/fill.h"

namespace tidemark::pg {

// A feed's readers of its capture's two logs. While they exist, the capture can rely on them to
// keep the feed's place. For one thread.
class FeedLog {
 public:
  FeedLog(Seat seat, std::unique_ptr<changelog::Reader> changes, std::stop_token stop);
  FeedLog(const FeedLog&) = delete;
  ~FeedLog();

  changelog::Reader& changes() { return *changes_; }
  // Waits until the changes may have more. The feed needs no fill before `position`.
  Status Await(Duration timeout, Lsn position);

  // Whether Find would not wait for the transaction that commits at `commit`.
  bool HasFills(Lsn commit, Lsn position);
  // Waits for an update's fill. Returns null if it has none. Updates must come in their order, and
  // their transaction after `position`. The fill is valid until the next call.
  Result<const Fill*> Find(Fill::Place place, Lsn position);

  // What the looks that follow the transaction at `commit` have found of a table, as far as the log
  // has them.
  struct LaterFacts {
    std::vector<std::shared_ptr<const TableFacts>> found;
    bool are_unchanged = false;  // Two of the looks have come before any finding.
  };
  LaterFacts FactsAfter(Lsn commit, Oid root) const;

 private:
  // Reads up to the first fill that is not before `place`. Returns false if that has to wait.
  Result<bool> Seek(Fill::Place place, Lsn position);
  void OpenValues(Lsn position);

  const Seat seat_;
  const std::stop_token stop_;
  const std::unique_ptr<changelog::Reader> changes_;
  std::unique_ptr<changelog::Reader> values_;  // Null after an error, and while it is let go.
  Fill fill_;
  bool has_fill_ = false;
  uint64_t filled_ = 0;           // No more fills come for the transactions up to this position.
  std::optional<Lsn> let_go_at_;  // While the feed is at this position, it keeps no fill.
};

}  // namespace tidemark::pg
