#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pg/types.h"
#include "source/postgres/admin/publication.h"
#include "source/postgres/catalog/queries.h"
#include "source/postgres/lsn.h"

// The catalog as a capture has read it. It holds facts alone, which each feed judges for itself.
namespace tidemark::pg {

// All that the catalog says of one table and its partitions, in one snapshot.
struct TableFacts {
  ListedTable listed;
  TableTree tree;
  std::map<Oid, Definition> definitions;  // Of the root and the leaves.
  std::map<Oid, Membership> members;
  Types types;  // The user-defined types of its columns.
  TypeFacts type_facts;
  std::vector<Inheritor> inheritors;

  // Both return an empty value for a relation that the table lacks.
  const Definition& DefinitionOf(Oid relation) const {
    static const Definition none;
    const auto found = definitions.find(relation);
    return found == definitions.end() ? none : found->second;
  }
  Membership MembershipOf(Oid relation) const {
    const auto found = members.find(relation);
    return found == members.end() ? Membership() : found->second;
  }
  // Null if the table lacks the leaf.
  const RelationInfo* FindLeaf(Oid oid) const {
    const auto found = std::ranges::lower_bound(tree.leaves, oid, {}, &RelationInfo::oid);
    return found != tree.leaves.end() && found->oid == oid ? &*found : nullptr;
  }
};

// By the table's OID. Facts never change: a table that has changed gets new ones.
using FactsByTable = std::map<Oid, std::shared_ptr<const TableFacts>>;

// One look at the catalog. It began after every transaction that the capture had logged by then, so
// a table that it finds unchanged was unchanged at their timestamps.
struct Look {
  Lsn began;  // The end of the server's log before the look, and after it.
  Lsn ended;
  std::string heartbeats;  // See Heartbeat::identity.
  uint64_t marker = 0;     // The first heartbeat after the look. Its findings take effect there.
  uint64_t passed = 0;     // The last heartbeat that the capture had logged, or zero.
  std::optional<PublicationInfo> publication;
  std::string role;  // Quoted where it has to be, for remedies.
  // The stream holds no changes of tables that have left the image.
  bool streams_only_known = false;
  uint64_t departures = 0;  // SharedPublication::departures when that was last found to be so.

  std::string MarkerContent() const { return heartbeats + std::to_string(marker); }
};

struct CatalogImage {
  Look look;
  std::shared_ptr<const FactsByTable> tables = std::make_shared<FactsByTable>();

  // Null if the table does not exist, or no feed wants it.
  const TableFacts* Find(Oid root) const {
    const auto found = tables->find(root);
    return found == tables->end() ? nullptr : found->second.get();
  }
};

}  // namespace tidemark::pg
