#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "source/postgres/access.h"
#include "source/postgres/catalog/queries.h"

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
  // Changes when a schema joins or leaves the publication, which leaves no trace in its tables.
  int64_t schemas = 0;
};

struct Membership {
  // The catalog row that publishes the table, or zero. If it changes, there may have been a gap.
  Oid id = 0;
  // The relation under whose name its changes stream: itself, or a partitioned table above it. Zero
  // if it is itself, with a column list of its own.
  Oid sent_as = 0;
};

Result<std::optional<PublicationInfo>> ReadPublication(Connection& connection,
                                                       const std::string& name);
// Reads how each of `leaves` is published. In our own publication only a leaf's own entry counts,
// since the entry of its partitioned table may come and go.
Result<std::map<Oid, Membership>> ReadMemberships(Connection& connection, const Access& access,
                                                  const std::vector<Oid>& leaves);

// Whether a publication that we create has stored generated columns. It must where the server
// supports that, since a table with REPLICA IDENTITY FULL could not be updated otherwise.
inline bool OwnPublicationHasGenerated(const Connection& connection) {
  return connection.server_version() >= 180000;
}

// Each table takes two locks until its transaction ends, and a server has room for some thousands.
inline constexpr size_t kTablesPerTransaction = 200;

// Our own publication may have a second one beside it, for the inserts of tables without a replica
// identity. Publishing only those makes no update fail.
inline std::string InsertsPublicationOf(const std::string& name) { return name + "_inserts"; }
// The publications that a stream of `access` reads, as pgoutput's option lists them.
Result<std::string> ListPublications(Connection& connection, const Access& access);

// Creates a publication that has no tables yet. The second one has to be there before the slot too.
Status CreatePublication(Connection& connection, const std::string& name, bool with_inserts);

// Adds `tables`, named as in SQL, to our publication. It changes nothing if a lock takes too long,
// or if publishing one of them would make the application's updates fail.
Status Publish(Connection& connection, const std::string& name,
               const std::vector<std::string>& tables);

// Moves those of `tables` that have no replica identity from the list to the second publication.
Status PublishInserts(Connection& connection, const std::string& name,
                      std::vector<std::string>& tables);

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

// A table that our publication lists.
struct PublishedTable {
  std::string publication;  // Our publication, or its second one for inserts.
  std::string sql_name;
  std::vector<Oid> line;  // Its own OID, and then those of the partitioned tables above it.
};

// The tables of our publication that are neither among `kept` nor partitions of those.
Result<std::vector<PublishedTable>> FindOtherTables(Connection& connection, const std::string& name,
                                                    const std::vector<Oid>& kept);
// Fails if the name has come to stand for another table.
Status UnpublishTable(Connection& connection, const PublishedTable& table);

// Returns whether the publication existed.
Result<bool> DropPublication(Connection& connection, const std::string& name);

// A publication's comment lists the outputs of its feeds. NoteOutputs writes the comment, and
// FindOtherWriter finds another of our publications that lists `output`.
Result<std::optional<std::string>> FindOtherWriter(Connection& connection, const std::string& name,
                                                   const std::string& output);
Status NoteOutputs(Connection& connection, const std::string& name,
                   const std::vector<std::string>& outputs);

// The error for a feed that can never go on, since it does not know what its publication has left
// out.
Error Unfollowable(const std::string& cause);

// Marks a tail's publication as in use, for as long as the replication `connection` lasts.
Status HoldTailPublication(Connection& connection, const std::string& name);
// Drops the tail publications that nobody holds and this role owns, and returns their names.
Result<std::vector<std::string>> DropOrphanPublications(Connection& connection);

}  // namespace tidemark::pg
