#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>

#include "source/source.h"
#include "store/store.h"

// The list of a feed's tables, as its checkpoint keeps it.
namespace tidemark::poller {

inline TablePath PathOf(const std::string& table) {
  return {std::string(store::kDatabaseName), "public", table};
}

struct Member {
  std::string name;  // The table's name when it joined, which gives its topic.
  // Added to the descriptor's version, so that a successor's versions follow its predecessor's.
  uint32_t version_base = 0;
  Timestamp scan_at;        // The time of a scan other than the initial one. Zero if there is none.
  bool joins_late = false;  // The table's changes are delivered only from that time on.
  // Set while a scan goes on beside the changes, to the first key that it has not read.
  std::optional<std::string> scan_from;
  bool restarts = false;  // A truncate precedes the scan at `scan_at`, or the next one.
  // Its changes are skipped until it restarts, which it does once the feed's rules fit it.
  bool is_held = false;
  Rulebook::Entry rules;  // As in Roster::rules.
};

// A scan that a user has asked for.
struct Rescan {
  uint32_t table_id = 0;
  std::string condition;  // Empty for all rows.
  // The sink's copy is first searched for rows that the table lacks.
  bool sweeps = false;
  // While it sweeps, CopyReader::Page::next. Afterwards, the first key that it has not read.
  std::string from;
};

struct Roster {
  std::map<uint32_t, Member> members;  // By table id.
  // The last step whose notices and changes have been yielded. Its scans may be unfinished.
  Timestamp followed;
  uint32_t last_version = 0;           // The highest version of any table that has left.
  std::map<uint64_t, Rescan> rescans;  // By their requests' numbers.
  uint64_t last_rescan = 0;
  Rulebook rules;

  static Result<Roster> Read(const SourceState& state);
  SourceState ToState() const;

  // PutHeader writes the entry for all but the members. PutMember writes one table's entry, or
  // removes it if the table has left.
  void PutHeader(SourceState& state) const;
  void PutMember(uint32_t id, SourceState& state) const;
  void PutRescan(uint64_t number, SourceState& state) const;
};

// A table's whole rows under the name `member` has, with no plan.
TableVersion ShapeOf(const store::Descriptor& table, const Member& member,
                     const TopicNaming& topics);

// Binds a feed's rules to the store's tables. The references must outlive it.
struct RuleBinder {
  Rulebook::Subject SubjectOf(const store::Descriptor& table, const std::string& name,
                              bool is_added = false) const;
  // Notes what the rules stand for in a member's version.
  void Learn(const store::Descriptor& table, Roster& roster) const;
  // Why a table that is no member could not join, if it could not.
  std::optional<Error> FindObstacle(const store::Descriptor& table, const Roster& roster) const;
  bool IsNamed(const std::string& name) const;
  StatedRules stated() const { return {targets, options.rules}; }

  const Targets& targets;
  const SourceOptions& options;
};

// An empty `family` means whole rows.
Status CheckHasFamily(const store::Descriptor& table, const std::string& family);

// The time through which all keys are read. It is later than the frontier while a scan is owed, and
// zero during the first scan.
Timestamp PositionOf(const Checkpoint& checkpoint);

// The oldest history that a feed still needs.
inline Timestamp NeededBy(const Checkpoint& checkpoint) {
  return std::max(checkpoint.start, PositionOf(checkpoint));
}

// The tables of a feed that starts at `start`.
Result<Roster> FirstRoster(const store::Catalog& catalog, const Targets& targets,
                           const SourceOptions& options, Timestamp start);

}  // namespace tidemark::poller
