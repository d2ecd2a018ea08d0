#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "source/postgres/access.h"
#include "source/postgres/capture/member.h"
#include "source/postgres/catalog/image.h"
#include "source/snapshot.h"

namespace tidemark::pg {

// Reads the catalog of the tables that a capture's feeds want, in one snapshot. It reads one stamp
// for each table, and reads more only of the tables whose stamps have changed. For one thread. An
// error may leave a transaction open on the connection. The references must outlive the reader.
class CatalogReader {
 public:
  struct Reading {
    Look look;  // All but what concerns heartbeats and the stream.
    Snapshot snapshot;
    std::vector<std::shared_ptr<const Interest>> interests;
    std::vector<TableFacts> facts;  // Of the tables that may have changed.
    std::set<Oid> dropped;
    std::set<Oid> unwanted;  // The known tables that exist, and that no feed wants any more.
    Duration rest{};  // How long to leave the server alone, so that looks take little of its time.
  };

  CatalogReader(const Access& access, Connection& connection, const Members& members)
      : access_(access), connection_(connection), members_(members), types_(connection) {}

  // `known` has the facts so far.
  Result<Reading> Read(const FactsByTable& known);

 private:
  // Without `began`, it returns nothing if a feed's interest changes meanwhile.
  Result<std::optional<Reading>> TryToRead(const FactsByTable& known, std::optional<Lsn> began);
  Result<std::set<Oid>> FindWanted(const Reading& reading);
  Result<std::set<Oid>> FindRetyped(const FactsByTable& known);
  Status ReadFacts(const std::vector<Oid>& roots, Reading& reading);

  const Access& access_;
  Connection& connection_;
  const Members& members_;
  TypeCatalog types_;
  std::string role_;
  std::string database_;
  std::map<Oid, int64_t> stamps_;
  // What the facts depend on of the publication: its edition, and its schemas.
  std::pair<uint32_t, int64_t> publication_;
  Instant doubts_due_;
};

}  // namespace tidemark::pg
