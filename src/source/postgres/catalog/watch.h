#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "source/postgres/admin/inspection.h"
#include "source/postgres/catalog/table_rules.h"
#include "source/postgres/catalog/table_set.h"
#include "source/postgres/config.h"
#include "source/table_status.h"

namespace tidemark::pg {

// Finds the DDL that the stream does not show. A check runs before every resolved timestamp: if the
// catalog is unchanged now, it was unchanged at that timestamp. A check reads one stamp for each
// table, and reads more only of the tables whose stamps have changed.
//
// For one thread. An error may leave a transaction open on the connection.
class CatalogWatch {
 public:
  struct Report {
    CatalogChanges changes;
    std::optional<Error>
        obstacle;  // Why the feed must stop, once it has delivered what came before.
    // The tables that cannot be followed as they are. `changes` says nothing of them.
    std::map<Oid, TableTrouble> troubles;
  };

  CatalogWatch(Connection& connection, const Config& config, TableSet& tables)
      : connection_(connection), config_(config), tables_(tables) {}

  // Compares the catalog with the feed's tables, and reports the changes without applying them. In
  // the TableSet it records only gaps and what has happened to the publication.
  Result<Report> Check();

  // How long to leave the server alone after a check, so that checks take little of its time.
  Duration rest() const { return rest_; }

 private:
  // The catalog, in one snapshot.
  struct Reading {
    std::map<Oid, TablePath> wanted;  // The tables that the targets match now.
    std::map<Oid, int64_t> stamps;
    std::optional<PublicationInfo> publication;
    TypeFacts types;
    std::set<Oid> changed_types;
    // The fields below cover only the tables that need a detailed check.
    std::map<Oid, TableTree> trees;
    std::map<Oid, Definition> definitions;
    std::map<Oid, Membership> members;
  };

  // What a detailed check of a table has found. It holds while the table's stamp, version and
  // recorded memberships stay the same.
  struct Verdict {
    int64_t stamp = 0;
    uint32_t version = 0;
    std::optional<Error> problem;  // What keeps the table from joining.
    uint64_t memberships = 0;
    Instant at = MonotonicNow();
  };

  Result<Reading> Read();
  Status ReadWanted(Reading& reading);
  bool NeedsCheck(Oid root, int64_t stamp, const Reading& reading) const;
  Status ReadClosely(const std::vector<Oid>& roots, Reading& reading);

  Status Judge(Reading& reading, Report& report);
  std::optional<Error> CheckPublication(const std::optional<PublicationInfo>& live);
  std::vector<Oid> FindLeaving(const Reading& reading) const;
  Status JudgeStaying(const WatchedTable& table, Reading& reading, Report& report);
  std::optional<Error> FindTrouble(const WatchedTable& table, Reading& reading);
  Status NoteTrouble(const WatchedTable& table, const Error& problem, Reading& reading,
                     Report& report);
  std::optional<Error> FindGap(const WatchedTable& table, const TableTree& tree,
                               Reading& reading) const;
  Status JudgeJoining(Reading& reading, Report& report);
  std::optional<Error> FindProblem(const TableTree& tree, const TableRules& rules,
                                   Reading& reading) const;
  Result<WatchedTable> Describe(const TableTree& tree, Reading& reading);
  TableRules Rules() const;

  Connection& connection_;
  const Config& config_;
  TableSet& tables_;
  std::string role_;
  std::string database_;
  std::map<Oid, Verdict> verdicts_;
  // When each table was first found to lack what a feed needs of its shape, such as a key.
  std::map<Oid, Instant> unfit_since_;
  std::map<Oid, Error> warnings_;  // By table.
  Duration rest_{};
  std::vector<Error> inheritors_;
  Instant inheritors_due_;
};

}  // namespace tidemark::pg
