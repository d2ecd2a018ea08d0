#pragma once

#include <optional>

#include "source/postgres/catalog/table_set.h"
#include "source/postgres/catalog/view.h"
#include "source/postgres/stream/column_ids.h"
#include "source/postgres/stream/feed_log.h"

namespace tidemark::pg {

// Names can pass from column to column between two looks at the catalog, so where a rule tells a
// table's columns apart, a guess at their ids could let the wrong one out. This finds a definition
// from after the change that proves them. For one thread. The references must outlive it.
class ColumnProof {
 public:
  struct Verdict {
    std::optional<ColumnIds> ids;
    bool is_gone = false;  // The relation is dropped or detached, so nothing can be proven.
  };

  ColumnProof(TableSet& tables, CatalogView& catalog, const FeedLog& log)
      : tables_(tables), catalog_(catalog), log_(log) {}

  // `open` is the transaction of the change that `relation` describes.
  Result<Verdict> Prove(const WatchedTable& table, const Relation& relation,
                        const std::set<uint32_t>& needed, const Begin& open);

 private:
  // The result has the relation's definition only if the relation still belongs to the table.
  Result<std::map<Oid, Definition>> ReadLive(Oid root, Oid relation, uint32_t xid);

  TableSet& tables_;
  CatalogView& catalog_;
  const FeedLog& log_;
};

}  // namespace tidemark::pg
