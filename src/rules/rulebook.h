#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "rules/plan.h"
#include "rules/restatement.h"

namespace tidemark {

// Holds a feed's bound rules, by table id. The book has the tables that have rules, and those that
// a rule must find again under another name: excluded tables, tables that have left the feed, and
// partitions. The feed's checkpoint keeps the book. For one thread.
class Rulebook {
 public:
  using State = std::map<std::string, std::string>;  // A checkpoint's entries.
  using Entry = std::shared_ptr<const BoundRules>;

  // A table as the feed has it, and whether a target names it.
  struct Subject {
    TableVersion table;
    bool is_named = false;
  };

  static Result<Rulebook> Read(const State& state);
  static bool OwnsEntry(std::string_view name);
  static bool IsIn(const State& state);
  // Whether `state` has rules under another hash_key or filter.
  static bool IsOutdated(const State& state, const RuleOptions& options);
  // Adds to `state` what has changed since the last call, or with `all` everything.
  void PutChanges(State& state, bool all = false);

  const std::map<uint32_t, Entry>& entries() const { return entries_; }
  // Returns an entry without rules for a table that the book lacks.
  Entry Find(uint32_t id) const;
  bool IsExcluded(uint32_t id) const { return Find(id)->is_excluded; }
  // Whether the rules were bound before. Release 0.1.0 did not bind a query.
  bool is_begun() const { return !edition_.empty(); }

  // Whether any table can have a rule.
  bool Applies(const StatedRules& stated) const { return stated.any() || !entries_.empty(); }
  bool HasCondition(const StatedRules& stated, const Subject& subject) const;

  // Binds the rules to the table's columns, and returns the table with its plan. Each table's
  // versions must come in their order.
  TableVersion Learn(const StatedRules& stated, Subject subject);
  // As Learn, but leaves the book unchanged. With `joins`, the result is as if Succeed had run.
  TableVersion Preview(const StatedRules& stated, Subject subject, bool joins = false) const;
  // For a feed that starts in the past: binds the rules to the table as it is now, so that they
  // hold for the same columns in the earlier version `past`, which goes to Learn next.
  void LearnAhead(const StatedRules& stated, const Subject& past, const TableVersion& live);
  // Call this before Learn for a table that joins. The table's rules take over the column names
  // that they had reached, through renames, in the last table of the same name.
  void Succeed(const StatedRules& stated, const Subject& subject);
  // Call this before Learn for a table that ALTER adds.
  void Rebind(const StatedRules& stated, const Restatement& anew, const TableVersion& table);
  // Removes the rules that ALTER replaces from the tables that are not in the feed.
  void Release(const StatedRules& stated, const Restatement& anew,
               const std::function<bool(uint32_t)>& is_member);

  // The next four return whether they have changed the book.
  //
  // Binds the rules to a table that cannot join yet, so that they follow renames meanwhile.
  bool NoteSkipped(const StatedRules& stated, const Subject& subject);
  // Binds only the masks, for a table of the feed whose versions will not reach Learn for a while.
  bool NoteMasked(const StatedRules& stated, const Subject& subject);
  bool SetExcluded(const StatedRules& stated, uint32_t id, bool is_excluded,
                   bool is_partition = false);
  // Keeps the rules of `parent` for its partition. `own` has no columns if they are not known.
  bool PassOn(const TableVersion& parent, const TableVersion& own);
  void Forget(uint32_t id);

  // Replaces a table's rules with those of `stated`. `live` is the table as it is now, or null if
  // it is gone. Fails if a new rule does not fit `live`. Call Conclude after the last table.
  Result<Catchup> Revise(const StatedRules& stated, const Restatement& anew, const Subject& subject,
                         const TableVersion* live, bool starts_over);
  void Conclude(const StatedRules& stated);

  // Removes a table's BoundRules::shown, and returns `table` with the plan for those rules.
  TableVersion TakeShown(TableVersion table);
  // Removes every BoundRules::former, unless `owes_scan` is true of some table that has one.
  // Returns whether it has removed any.
  template <typename OwesScan>
  bool ForgetFormer(OwesScan owes_scan) {
    if (with_former_.empty() || std::ranges::any_of(with_former_, owes_scan)) return false;
    for (const uint32_t id : std::set(with_former_)) {
      BoundRules rules = *Find(id);
      rules.former.clear();
      Store(id, std::move(rules));
    }
    return true;
  }

 private:
  BoundRules Restated(const StatedRules& stated, const Subject& subject) const;
  BoundRules Succeeded(const StatedRules& stated, const Subject& subject) const;
  bool Store(uint32_t id, BoundRules rules);

  std::string edition_;  // The filter's mode, and a fingerprint of the hash key.
  std::map<uint32_t, Entry> entries_;
  std::set<uint32_t> with_former_;
  std::set<uint32_t> changed_;
  bool is_edition_changed_ = false;
};

// The warning for a table that a pattern matches, and that an earlier name keeps out.
Error StaysExcluded(std::string_view table);

}  // namespace tidemark
