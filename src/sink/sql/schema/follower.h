#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "row/row.h"
#include "sink/sql/schema/builder.h"
#include "sink/sql/schema/labels.h"
#include "sink/sql/schema/reconciler.h"
#include "sink/sql/schema/sequences.h"

namespace tidemark::mirror {

// Follows the source's schema in the order of the stream, in the transaction that has the rows. It
// does only what the next row needs, and leaves the rest to its Builder. For the sink's thread. The
// constructor's references must outlive it.
class SchemaFollower {
 public:
  SchemaFollower(pg::Connection& target, const Uri& uri, const std::string& feed_id,
                 const std::shared_ptr<pg::Pool>& source, Scope scope);

  bool is_full() const { return scope_.is_full; }
  Editor& editor() { return editor_; }
  // Rises when the target's tables may have changed.
  uint64_t generation() const { return builder_.generation(); }
  // The tables that the target had partitioned at the start.
  const std::set<std::string>& partitioned() const { return partitioned_; }

  // Call this before `tables` are created or checked: first for all, and later for one that joins.
  // `are_new` says that some have no table in the target yet, and `are_found` that some may have
  // one which the feed has not seen. `followed` names the tables that it has admitted before.
  Status BeginAdmitting(std::span<const TableVersion> tables, const std::set<std::string>& followed,
                        bool are_new, bool are_found);
  // Call this before a table's columns are changed.
  Status BeginAltering(const TableVersion& from, const TableVersion& to);
  // Ends BeginAdmitting or BeginAltering. What has been made counts as a copy from then on.
  Status End();

  // The statements that would create the table as the source has it, without its key. The best
  // comes first, and there may be none.
  std::vector<std::string> Definitions(const TableVersion& table) const;
  // The statements that make the table's partitions, after one of its Definitions.
  std::vector<std::string> Partitions(const TableVersion& table) const;
  // With schema=full, the statement that gives the table its key. Empty if it has no key.
  std::string KeyStatement(const std::string& name);

  // Call this once the target's columns have the names that `table` has.
  void NoteColumns(const TableVersion& table);
  // The column's type and collation, if the source still has it so and the target has that type.
  Result<std::optional<std::string>> TypeOf(const TableVersion& table, const Column& column);
  // Adds the generated columns that come before `column`, and then `column` if it is generated.
  // Returns whether it has added `column`.
  Result<bool> AddGenerated(const TableVersion& table, const Column& column);
  // Whether the target's column has the copy of one of the source's types, or of its NOT NULL.
  Result<bool> HasCopied(Kind kind, const std::string& table, const std::string& column);
  // Lifts what stands in the way of a statement that the target has refused. `drop` removes what
  // that statement changes, and may be empty.
  Result<bool> ClearWay(const std::string& table, const std::string& drop);

  // Sets aside a copy of a partition, a view or the like that has the name which a table needs.
  Status FreeName(const TablePath& path);
  // Call this before a table is renamed.
  Status BeginRenaming(const TableVersion& from, const TableVersion& to);
  // Notes a table that the feed has written, though it may have left since.
  void NoteWritten(const std::string& table) { written_.insert(table); }
  // Takes a table that leaves the feed. Returns whether it is gone from the target too.
  Result<bool> Leave(const TableVersion& table);
  // Drops the target's partition if that is a copy, and returns whether it has.
  Result<bool> DropPartition(const std::string& table, const std::string& partition);
  // The name in the target of the source's partition, which is made if need be. Empty if none of
  // its rows can be there, and nothing if that cannot be told.
  Result<std::optional<std::string>> FindCopy(const std::string& table,
                                              const std::string& partition);

  // Makes the target take a row that it has refused with `refusal`, which is returned if it cannot.
  Status Mend(const TableVersion& table, Status refusal, const std::function<Status()>& retry);

  void NoteChanges() { builder_.NoteChanges(); }
  Status BeforeCommit(Timestamp resolved, bool is_interim);
  void AfterCommit(Timestamp resolved);

 private:
  void Pause();
  // Fills `reading_`, and waits up to `patience` for a migration's locks.
  Status ReadSource(const Scope& scope, Reading::Depth depth, Duration patience);
  // `is_behind` says whether a table may yet get rows from before its labels were renamed.
  Status Untangle(const std::function<bool(const std::string&)>& is_behind);
  Status FollowExpressions(const TableVersion& from, const TableVersion& to);
  const Object* FindColumn(const TableVersion& table, Kind kind, uint32_t id) const;
  Result<bool> FreeRowType(const std::string& table);
  Result<bool> Drop(const std::string& table);

  pg::Connection& target_;
  const Connect connect_;
  const std::string& feed_id_;
  pg::Connection source_;
  Scope scope_;
  Scope focus_;  // The tables that are being admitted, altered or mended.
  Editor editor_{target_, feed_id_, scope_};
  Editor focused_{target_, feed_id_, focus_};
  std::optional<Reading> reading_;        // Of the source, for `focus_`.
  std::optional<Reading> first_reading_;  // For the builder, unless DDL comes first.
  Reading::Depth depth_ = kLean;
  std::set<std::string> partitioned_;
  std::set<std::string> written_;
  std::set<std::string> hopeless_;  // The culprits that could not be mended in this transaction.
  Sequences sequences_;
  Timestamp resolved_;
  uint64_t generation_ = 0;
  bool has_started_ = false;
  bool is_paused_ = true;
  Builder builder_;
};

}  // namespace tidemark::mirror
