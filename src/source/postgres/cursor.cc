#include "source/postgres/cursor.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "source/postgres/capture/records.h"
#include "source/postgres/catalog/description.h"
#include "source/postgres/catalog/table_rules.h"

namespace tidemark::pg {
namespace {

using changelog::Notes;

// What the notes at one place say of the catalog, leaving out what is not settled there.
struct Past {
  Look look;
  std::map<Oid, ListedTable> tables;
  std::map<Oid, Coverage> coverage;
};

Result<Past> PastOf(const Notes& notes) {
  Past past;
  for (const auto& [key, note] : notes) {
    if (key.first == kLookNote) {
      TM_ASSIGN(past.look, DecodeLook(note));
    } else if (key.first == kSettledNote) {
      TM_ASSIGN(past.tables[key.second], DecodeListing(note));
    } else if (key.first == kCoverageNote) {
      TM_ASSIGN(past.coverage[key.second], DecodeCoverage(note));
    }
  }
  return past;
}

Error TooOld(Timestamp cursor, std::string_view what, Timestamp oldest) {
  return {fmt::format("the cursor {} is older than {}", cursor.ToReadable(), what),
          fmt::format("the oldest that would do is cursor='{}', which is {}; or leave it out, and "
                      "the feed scans",
                      oldest.ToString(), oldest.ToReadable())};
}

Error NotLogged(std::string_view table) {
  return {fmt::format("the change log does not have {}, since no job watches it", table),
          "leave out cursor, and the feed scans"};
}

// Chooses the tables that the targets stood for at the cursor, and checks that the log has had each
// of them ever since.
class TableChoice {
 public:
  TableChoice(Connection& connection, const Config& config, const Past& then, const Past& now,
              Timestamp oldest)
      : connection_(connection), config_(config), then_(then), now_(now), oldest_(oldest) {}

  Status Choose() {
    Config patterns = config_;
    patterns.targets.items.clear();
    for (const Target& target : config_.targets.items) {
      if (target.name.is_pattern()) {
        patterns.targets.items.push_back(target);
      } else {
        TM_TRY(AddNamed(target.name));
      }
    }
    if (patterns.targets.has_pattern()) TM_TRY(AddMatches(patterns));
    if (*config_.options.cursor >= oldest_) return {};
    return TooOld(*config_.options.cursor,
                  limit_.empty() ? "the change log" : "what the change log has of " + limit_,
                  oldest_);
  }

  const std::set<Oid>& roots() const { return roots_; }
  const std::set<TablePath>& names() const { return names_; }

 private:
  // A name stands for the table that had it at the cursor, or else for the one that has it now.
  Status AddNamed(const TableName& name) {
    const Result<Oid> live = FindTable(connection_, name);
    if (!live && live.error().retry != Retry::kAfterRemedy) return live.error();
    const auto present = now_.tables.find(live.value_or(0));
    const std::string schema =
        present == now_.tables.end() ? "public" : present->second.path.schema;
    auto table = std::ranges::find_if(
        then_.tables, [&](const auto& entry) { return name.Matches(entry.second.path, schema); });
    if (table == then_.tables.end() && !live) return live.error();
    if (table == then_.tables.end()) table = then_.tables.find(*live);
    if (table == then_.tables.end()) {
      TM_TRY(Require(*live, name.ToString()));
      return *config_.options.cursor < oldest_ ? Status() : NotLogged(name.ToString());
    }
    names_.insert(table->second.path);
    roots_.insert(table->first);
    return Require(table->first, name.ToString());
  }

  // A table that some job was waiting for joins this feed at the same place as it joined that job.
  Status AddMatches(const Config& patterns) {
    const auto is_covered = [&](Oid root) {
      const auto coverage = then_.coverage.find(root);
      return coverage != then_.coverage.end() && !coverage->second.since.is_zero();
    };
    for (const auto& [root, table] : then_.tables) {
      if (table.is_partition || !patterns.targets.MatchesPattern(table.path) || !is_covered(root))
        continue;
      roots_.insert(root);
      TM_TRY(Require(root, table.path.schema + "." + table.path.name));
    }
    TM_ASSIGN(const Inspection present, InspectTables(connection_, patterns));
    if (!present.findings.problems.empty()) return present.findings.problems.front();
    for (const TableTree& tree : present.trees) {
      const auto coverage = now_.coverage.find(tree.root.oid);
      if (coverage == now_.coverage.end() || !coverage->second.was_awaited)
        TM_TRY(Require(tree.root.oid, tree.root.sql_name));
    }
    return {};
  }

  Status Require(Oid root, const std::string& name) {
    const auto coverage = now_.coverage.find(root);
    if (coverage == now_.coverage.end() || coverage->second.since.is_zero()) return NotLogged(name);
    if (coverage->second.since <= oldest_) return {};
    oldest_ = coverage->second.since;
    limit_ = name;
    return {};
  }

  Connection& connection_;
  const Config& config_;
  const Past& then_;
  const Past& now_;
  Timestamp oldest_;
  std::string limit_;  // The table that has set `oldest_`, if any.
  std::set<Oid> roots_;
  std::set<TablePath> names_;
};

Result<FeedCatalog> DescribeAt(Connection& connection, const Config& config, const Notes& notes,
                               const Past& then, const TableChoice& choice) {
  const PublicationInfo publication = then.look.publication.value_or(PublicationInfo());
  FeedCatalog catalog{.with_stored_generated = publication.with_stored_generated,
                      .publication = publication.edition,
                      .names = choice.names()};
  const TableRules rules(config, then.look.role, catalog.with_stored_generated);
  TypeCatalog types(connection);
  for (const Oid root : choice.roots()) {
    TM_ASSIGN(const auto facts, DecodeFacts(notes.at({kSettledNote, root})));
    Findings findings;
    rules.Inspect(facts->tree, false, findings);
    if (!findings.problems.empty()) return findings.problems.front().In("at the cursor");
    types.Learn(facts->types);
    std::map<Oid, Definition> definitions = facts->definitions;
    TM_ASSIGN(WatchedTable table,
              DescribeTable(facts->tree, definitions, facts->listed.path.database, config.options,
                            types));
    const Coverage& coverage = then.coverage.at(root);
    for (WatchedLeaf& leaf : table.leaves) {
      if (coverage.complete.contains(leaf.oid) || !config.owns_publication)
        leaf.membership = facts->MembershipOf(leaf.oid).id;
      if (coverage.complete.contains(leaf.oid)) continue;
      leaf.Apply(TableEvent::kAttached);
      leaf.scan = ++catalog.last_scan;
    }
    catalog.types.insert(facts->type_facts.begin(), facts->type_facts.end());
    catalog.tables.emplace(root, std::move(table));
  }
  TM_TRY(CheckDistinct(catalog));
  return catalog;
}

}  // namespace

Timestamp OldestCursor(Capture& capture, const Interest& interest) {
  const std::optional<changelog::Place> start = capture.changes().oldest();
  const auto reach = capture.board().facts().reach;
  if (!start || reach == nullptr) return {};
  Timestamp oldest = start->mark.time;
  for (const Oid root : interest.roots) {
    const auto table = reach->find(root);
    if (table == reach->end() || table->second.since.is_zero()) return {};
    if (!table->second.was_awaited || !interest.targets.has_pattern())
      oldest = std::max(oldest, table->second.since);
  }
  return oldest;
}

Result<CursorStart> StartAtCursor(Capture* capture, Connection& connection, const Config& config) {
  const Timestamp cursor = *config.options.cursor;
  if (config.options.initial_scan != InitialScan::kNo) {
    return Error{"PostgreSQL cannot scan a table as it was at a cursor",
                 "leave out either cursor or initial_scan"};
  }
  if (config.options.end_time && *config.options.end_time <= cursor)
    return Error{"end_time is not after the cursor", "give a later end_time, or an earlier cursor"};
  if (capture == nullptr || !capture->has_begun()) {
    return Error{
        "cursor needs a change log to read, which only tidemark serve keeps, outside a "
        "cluster, and only of the tables that its other jobs watch",
        "scan instead, or take over an existing slot with slot= and publication="};
  }
  const std::stop_token& stop = connection.stop();
  TM_TRY(capture->AwaitStreaming(stop));
  TM_TRY(capture->AwaitSurvey(kForever, stop));  // It finds the tables that are brand new.
  TM_ASSIGN(const LogReader present, OpenAtPresent(*capture, {}, stop));
  if (const Timestamp newest = present->start().mark.time; cursor > newest) {
    return Error{
        fmt::format("the cursor {} is in the future, by the server's clock", cursor.ToReadable()),
        fmt::format("give one up to {}", newest.ToString())};
  }
  TM_ASSIGN(const Past now, PastOf(present->TakeNotes()));

  // A cursor that is too old is judged as the oldest would be, so that the refusal names a cursor
  // that is then accepted.
  const Timestamp oldest = capture->changes().oldest().value_or(present->start()).mark.time;
  const auto is_reached = [at = std::max(cursor, oldest)](const changelog::Mark& mark) {
    return mark.time <= at;
  };
  TM_ASSIGN(LogReader reader, changelog::Reader::Open(capture->changes(), is_reached));
  const Notes& notes = reader->notes();
  TM_ASSIGN(const Past then, PastOf(notes));
  TableChoice choice(connection, config, then, now, oldest);
  TM_TRY(choice.Choose());
  TM_ASSIGN(FeedCatalog catalog, DescribeAt(connection, config, notes, then, choice));
  return CursorStart{std::move(reader), std::move(catalog)};
}

}  // namespace tidemark::pg
