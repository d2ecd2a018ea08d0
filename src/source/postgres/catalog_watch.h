#pragma once

#include <optional>
#include <span>

#include "source/postgres/inspection.h"
#include "source/postgres/table_set.h"

namespace tidemark::pg {

// The catalog of a new feed, with no membership yet. Two tables may not share a topic.
Result<FeedCatalog> DescribeNewFeed(Connection& connection, const Config& config,
                                    const Inspection& inspection);

// Sets the membership of each leaf of `tables`, which have been published.
Status NoteMemberships(Connection& connection, const Config& config,
                       std::span<WatchedTable> tables);

// Finds the DDL that the stream does not show. It runs before every resolved timestamp: if the
// catalog is unchanged now, it was unchanged then.
class CatalogWatch {
 public:
  CatalogWatch(Connection& connection, const Config& config, TableSet& tables)
      : connection_(connection), config_(config), tables_(tables) {}

  // Publishes new partitions and marks them for a scan. Anything else becomes the obstacle.
  Status Poll();
  // Polls if transaction `xid` shows a watched table in a new shape.
  Status NoteRelation(const Relation& relation, uint32_t xid);

  // Why the feed must stop, once it has delivered what came before.
  const std::optional<Error>& obstacle() const { return obstacle_; }

 private:
  // Ends the feed for good, unless `cause` is empty.
  void End(const std::string& cause, Oid table = 0);
  // Each returns the change that ends the feed, or an empty text.
  std::string Compare(const std::optional<PublicationInfo>& publication);
  std::string Compare(const WatchedTable& table, const TableTree& tree,
                      std::map<Oid, Membership>& members) const;
  Status Join(const RelationInfo& root, const RelationInfo& leaf, Membership member);

  Connection& connection_;
  const Config& config_;
  TableSet& tables_;
  std::optional<Error> obstacle_;
};

}  // namespace tidemark::pg
