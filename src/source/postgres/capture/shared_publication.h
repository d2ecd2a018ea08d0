#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pg/connection.h"

namespace tidemark::pg {

// One of Tidemark's own publications, which is the union of what its feeds watch. Each feed adds
// its own tables. This class takes out those that no feed claims. For any number of threads.
class SharedPublication {
 public:
  explicit SharedPublication(std::string name, uint64_t departures = 0)
      : name_(std::move(name)), departures_(departures) {}

  // Creates the publication empty, in place of one that a crash has left. Only the first call that
  // succeeds does anything.
  Status Create(Connection& connection, bool with_inserts);

  // For a publication that more than one capture reads, which Create must leave as it is.
  void NoteCreated() { is_created_ = true; }

  // Keeps `relations` and their partitions published, in place of the feed's last claim. With no
  // set, it keeps everything. Once this returns, none of the set is being unpublished.
  void Claim(const std::string& feed_id, std::optional<std::set<Oid>> relations);
  // Notes the tables that the feed may publish in their own right, and not as partitions.
  void NoteTables(const std::string& feed_id, const std::set<Oid>& roots);
  bool HasHadTable(Oid relation) const;
  // How often a feed has given tables up. This outlasts the process, which HasHadTable does not.
  uint64_t departures() const { return departures_; }
  void Forget(const std::string& feed_id);
  size_t feed_count() const;

  // Unpublishes what no feed claims, and returns whether there may have been anything. If
  // another call is held up by a lock, this one leaves the publication untidy.
  Result<bool> Tidy(Connection& connection);
  // Whether no Tidy has succeeded since a feed last left.
  bool is_untidy() const { return is_untidy_; }

 private:
  Result<bool> UnpublishOthers(Connection& connection);
  bool IsClaimed(const std::vector<Oid>& line) const;

  const std::string name_;
  std::atomic<uint64_t> departures_;
  std::atomic<bool> is_untidy_ = true;

  std::timed_mutex work_mutex_;  // Held for Create and Tidy.
  std::atomic<bool> is_created_ = false;

  mutable std::mutex mutex_;
  std::condition_variable unpublished_;
  std::map<std::string, std::optional<std::set<Oid>>> claims_;
  std::map<std::string, std::set<Oid>> roots_;  // By feed.
  std::set<Oid> tables_;                        // All that `roots_` has ever had.
  std::vector<Oid> leaving_;  // PublishedTable::line of the table that is being unpublished.
};

}  // namespace tidemark::pg
