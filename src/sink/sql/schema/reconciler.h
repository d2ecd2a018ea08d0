#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "sink/sql/schema/editor.h"

namespace tidemark::mirror {

// The builder gives way before the mirror's own writes could be taken for a deadlock with it.
inline constexpr const char* kBuilderPatience = "lock_timeout = '300ms'";

// Makes the target's schema what a reading of the source has. The order of dependencies is not
// worked out: what fails is tried again for as long as anything else succeeds. For one thread. The
// constructor's arguments must outlive it.
class Reconciler {
 public:
  enum class Goal : uint8_t {
    // Only adds and renames what a new column may need. This is safe while the mirror is behind.
    kTypes,
    kTypesAndFields,
    // All that the mirror's writes allow. The mirror has to have reached the reading's time.
    kRunning,
    kFinal,  // All, since the mirror writes no more.
  };

  // For work beside the stream. Both or neither are set.
  struct Help {
    // Asked before a long statement that would keep writers waiting.
    std::function<bool()> may_block;
    // Returns whether it has made any.
    std::function<bool(const std::vector<const Object*>&)> make_indexes;
  };

  Reconciler(Editor& editor, const Reading& source, Goal goal, Help help = {})
      : editor_(editor), source_(source), goal_(goal), help_(std::move(help)) {}

  // An error means that the connection is of no more use.
  Status Run();
  // What the last pass could not do, and why.
  const std::map<std::string, Error>& failures() const { return failures_; }
  bool has_changed() const { return has_changed_; }

  // Says in words what Run would have to do. It changes nothing.
  Result<std::vector<std::string>> FindDrift();

 private:
  using Pair = Comparison::Pair;

  const Scope& scope() const { return editor_.scope(); }
  bool is_for_types() const { return goal_ < Goal::kRunning; }
  bool IsDue(const Object& object) const;
  bool IsWanted(const Pair& pair, const Comparison& comparison) const;
  bool IsUnwanted(const Object& stale) const;
  bool IsMisnamed(const Pair& pair) const;

  // Each of these returns whether it has changed anything.
  Result<bool> Pass(const Comparison& comparison);
  Result<bool> RemoveStale(const Comparison& comparison);
  Result<bool> Rename(const Comparison& comparison);
  Result<bool> Collate(const Comparison& comparison);
  Result<bool> MakeTogether(const Comparison& comparison);
  bool MakeIndexes(const Comparison& comparison);
  Result<bool> Create(const Object& object, const Comparison& comparison);
  Result<bool> Build(const Object& object, const std::string& key);
  Result<bool> Replace(const Pair& pair, const Ledger& ledger);
  Result<bool> Remove(const Object& copy, const Ledger& ledger);
  // Notes the outcome of a step for `object`. A wait for a lock that has timed out is a failure.
  Result<bool> Judge(const Object& object, Result<bool> outcome);
  Status FreeName(const Object& object, const Comparison& comparison);
  Status Purge(const Comparison& comparison);

  Editor& editor_;
  const Reading& source_;
  const Goal goal_;
  const Help help_;
  std::map<std::string, Error> failures_;
  std::set<std::string> violated_;   // The labels of the failures that no later pass can mend.
  std::set<std::string> new_types_;  // The ids of those that it has made.
  bool has_changed_ = false;
  bool has_tried_together_ = false;
  bool has_tried_indexes_ = false;
};

}  // namespace tidemark::mirror
