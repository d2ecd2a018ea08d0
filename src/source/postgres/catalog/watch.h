#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "source/postgres/admin/inspection.h"
#include "source/postgres/catalog/image.h"
#include "source/postgres/catalog/relatives.h"
#include "source/postgres/catalog/table_rules.h"
#include "source/postgres/catalog/table_set.h"
#include "source/postgres/config.h"
#include "source/table_status.h"

namespace tidemark::pg {

// Judges what an image of the catalog means for one feed: which tables leave, join or have changed,
// and which are in trouble. It looks closely only at the tables that have new facts. For one
// thread.
class CatalogWatch {
 public:
  struct Report {
    CatalogChanges changes;
    // Why the feed must stop, once it has delivered what came before.
    std::optional<Error> obstacle;
    // The tables that cannot be followed as they are. `changes` says nothing of them.
    std::map<Oid, TableTrouble> troubles;
  };

  CatalogWatch(Connection& connection, const Config& config, TableSet& tables)
      : connection_(connection), config_(config), tables_(tables), relatives_(config, tables) {}

  // Compares the image with the feed's tables, and reports the changes without applying them. In
  // the TableSet it records only gaps, what its rules have to find again, and what has happened to
  // the publication. `clock` is the feed's.
  Result<Report> Check(const CatalogImage& image, Timestamp clock);

  // See Interest::doubted. As of the last check.
  const std::set<Oid>& doubted() const { return doubted_; }

 private:
  // What the image has for the feed.
  struct Reading {
    const CatalogImage& image;
    Timestamp clock;
    std::map<Oid, TablePath> wanted;  // The tables that the targets match now.
    std::vector<Error> kept_out;      // For each that they would match, but for an earlier name.
    TypeFacts types;
    std::set<Oid> changed_types;
    std::set<Oid> renamed;  // The tables that stay, under the names that `wanted` has.
    // The fields below cover only the tables that need a detailed check.
    std::map<Oid, TableTree> trees;
    std::map<Oid, Definition> definitions;
    std::map<Oid, Membership> members;
  };

  // What a detailed check of a table has found. It holds while the table's facts, version and
  // recorded memberships stay the same.
  struct Verdict {
    std::shared_ptr<const TableFacts> facts;
    uint32_t version = 0;
    std::optional<Error> problem;  // What keeps the table from joining.
    uint64_t memberships = 0;
  };

  Reading Read(const CatalogImage& image, Timestamp clock);
  bool NeedsCheck(Oid root, const Reading& reading) const;
  Status Judge(Reading& reading, Report& report);
  std::optional<Error> CheckPublication(const std::optional<PublicationInfo>& live);
  std::vector<Oid> FindLeaving(const Reading& reading) const;
  Status FindRenamed(Reading& reading, std::vector<Oid>& leaving);
  Status JudgeStaying(const WatchedTable& table, Reading& reading, Report& report);
  std::optional<Error> FindTrouble(const WatchedTable& table, Reading& reading);
  Status NoteTrouble(const WatchedTable& table, const Error& problem, Reading& reading,
                     Report& report);
  std::optional<Error> FindGap(const WatchedTable& table, const TableTree& tree,
                               Reading& reading) const;
  Status JudgeJoining(Reading& reading, Report& report);
  std::optional<Error> FindProblem(const TableTree& tree, const TableRules& rules,
                                   Reading& reading) const;
  // The table as the image has it, and its shape with the plan for the feed's rules.
  struct Described {
    WatchedTable table;
    TableVersion planned;
  };
  Result<Described> Describe(const TableTree& tree, Reading& reading);
  TableRules Rules() const;

  Connection& connection_;
  const Config& config_;
  TableSet& tables_;
  RelativesWatch relatives_;
  std::string role_;
  std::map<Oid, Verdict> verdicts_;
  // When each table was first found to lack what a feed needs of its shape, such as a key.
  std::map<Oid, Timestamp> unfit_since_;
  std::map<Oid, Error> warnings_;  // By table.
  std::set<Oid> doubted_;
  std::map<Oid, std::pair<Instant, int64_t>> blockers_;  // By table, with when each was looked up.
};

}  // namespace tidemark::pg
