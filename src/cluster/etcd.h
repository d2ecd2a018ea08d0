#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/units.h"
#include "cluster/config.h"

namespace tidemark::cluster {

// A key's value and revisions. All are zero for a key that does not exist.
struct Stored {
  std::string value;
  int64_t created = 0;
  int64_t modified = 0;
};
using Entries = std::map<std::string, Stored, std::less<>>;

// A condition of a transaction: that this revision of the key is the given one.
struct Guard {
  enum Revision : uint8_t { kCreated, kModified };

  std::string key;
  Revision which = kCreated;
  int64_t revision = 0;
};

struct Change {
  static constexpr int64_t kSameLease = -1;

  std::string key;
  // Without a value, the key is deleted; or, if it ends in a slash, every key below it.
  std::optional<std::string> value;
  int64_t lease = 0;
};

// What the keys were at one revision.
struct Listing {
  int64_t revision = 0;
  Entries entries;
};

struct Outcome {
  bool is_applied = false;
  int64_t revision = 0;
  Entries guarded;  // If the transaction is not applied, the keys that its guards have found.
};

// Reads and writes one cluster's keys in etcd, through the JSON gateway. Keys are relative to
// /tidemark/NAME/. A call tries each member once, so a write may be applied twice, or after the
// call has failed, unless a guard prevents that. For any number of threads.
class Etcd {
 public:
  explicit Etcd(Config config);
  ~Etcd();

  Result<Outcome> Commit(const std::vector<Guard>& guards, const std::vector<Change>& changes,
                         const std::stop_token& stop);
  Result<Listing> List(const std::stop_token& stop);
  // For a few seconds, passes on what has changed after `revision`, in whole transactions. A key
  // that was deleted has no `created`. False means that the keys have to be listed again.
  Result<bool> Watch(int64_t revision, const std::function<void(Listing changes)>& on_changes,
                     const std::stop_token& stop);

  // Removes the history before `revision`, of all etcd's keys. It may be repeated.
  Status Compact(int64_t revision, const std::stop_token& stop);

  Result<int64_t> Grant(Duration time_to_live, const std::stop_token& stop);
  // Returns false if the lease has expired.
  Result<bool> Renew(int64_t lease, const std::stop_token& stop);
  // Ends the lease at once. May be repeated.
  Status Revoke(int64_t lease, const std::stop_token& stop);

 private:
  class Gateway;

  const std::string root_;
  const std::unique_ptr<Gateway> gateway_;
};

}  // namespace tidemark::cluster
