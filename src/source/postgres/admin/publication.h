#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "source/postgres/catalog/queries.h"
#include "source/postgres/config.h"

namespace tidemark::pg {

// Identifies a version of a publication's catalog row, which is written anew when its settings or
// its owner change. So a change of settings shows even if it was undone before the next check.
struct PublicationEdition {
  uint32_t xmin = 0;
  Oid owner = 0;

  bool operator==(const PublicationEdition&) const = default;
};

struct PublicationInfo {
  bool publishes_everything = false;  // Inserts, updates, deletes and truncates.
  bool via_root = false;
  bool with_stored_generated = false;
  PublicationEdition edition;
};

struct Membership {
  // The catalog row that publishes the table, or zero. If it changes, there may have been a gap.
  Oid id = 0;
  bool filtered = false;  // By a row filter or a column list.
};

Result<std::optional<PublicationInfo>> ReadPublication(Connection& connection,
                                                       const std::string& name);
// Reads how each of `leaves` is published. In our own publication only a leaf's own entry counts,
// since the entry of its partitioned table may come and go.
Result<std::map<Oid, Membership>> ReadMemberships(Connection& connection, const Config& config,
                                                  const std::vector<Oid>& leaves);

// Whether a publication that we create has stored generated columns. It must where the server
// supports that, since a table with REPLICA IDENTITY FULL could not be updated otherwise.
inline bool OwnPublicationHasGenerated(const Connection& connection) {
  return connection.server_version() >= 180000;
}

// Each table takes two locks until its transaction ends, and a server has room for some thousands.
inline constexpr size_t kTablesPerTransaction = 200;

// Creates a publication that has no tables yet.
Status CreatePublication(Connection& connection, const std::string& name);

// Adds `tables`, named as in SQL, to our publication. It changes nothing if a lock takes too long,
// or if publishing one of them would make the application's updates fail.
Status Publish(Connection& connection, const std::string& name,
               const std::vector<std::string>& tables);

// Adds the partitioned tables `roots` that our publication lacks, so that a new partition streams
// from its first transaction. Tables with no primary key are left out: publishing a root is safe
// only with one, since partitions inherit it.
Status PublishRoots(Connection& connection, const std::string& name, const std::vector<Oid>& roots);

// A query for those of the tables `candidates`, itself a query, that are not safe to publish.
// Publishing a partitioned table publishes all its partitions, even those that are created later.
std::string UnsafeAmong(std::string_view candidates);
// Whether UnpublishUnsafe has work to do. It waits for no lock.
Result<bool> HasUnsafe(Connection& connection, const std::string& name);
// Takes out of our publication every table whose updates fail because the table is published.
// Returns whether there was one.
Result<bool> UnpublishUnsafe(Connection& connection, const std::string& name);

// Takes out of our publication every table that is not one of `kept`. Returns whether there was
// one.
Result<bool> UnpublishOthers(Connection& connection, const std::string& name,
                             const std::vector<Oid>& kept);

// Returns whether the publication existed.
Result<bool> DropPublication(Connection& connection, const std::string& name);

// A publication's comment names the output of its feed. NoteOutput writes the comment, and
// FindOtherWriter finds another of our publications that has `output` as its comment.
Result<std::optional<std::string>> FindOtherWriter(Connection& connection, const std::string& name,
                                                   const std::string& output);
Status NoteOutput(Connection& connection, const std::string& name, const std::string& output);

// The error for a feed that can never go on, since it does not know what its publication has left
// out.
Error Unfollowable(const std::string& cause);

// Marks a tail's publication as in use, for as long as the replication `connection` lasts.
Status HoldTailPublication(Connection& connection, const std::string& name);
// Drops the tail publications that nobody holds and this role owns, and returns their names.
Result<std::vector<std::string>> DropOrphanPublications(Connection& connection);

}  // namespace tidemark::pg
