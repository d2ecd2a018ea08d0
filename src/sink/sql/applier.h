#pragma once

#include <absl/container/flat_hash_set.h>

#include <array>
#include <map>
#include <span>

#include "row/batch.h"
#include "sink/sql/mirror_table.h"
#include "sink/sql/shared_columns.h"

namespace tidemark::mirror {

// Applies rows inside the connection's transaction, each table's in their order. A long run of new
// rows goes by COPY. Other changes go by prepared statements in one pipeline, where a table's
// successive writes, or deletes, share a statement. Those of other tables may pass them meanwhile,
// unless a trigger could see that.
class Applier {
 public:
  using PackedRows = std::span<const std::string_view>;

  Applier(pg::Connection& connection, const Conditions& conditions, SharedColumns* shared)
      : connection_(connection), conditions_(conditions), shared_(shared) {}

  // How many of the first `rows` Apply should get together. A notice ends a run.
  Result<size_t> CountRun(PackedRows rows);
  // Applies all of them or none. An error of the kind kUnfitRow leaves the transaction usable.
  Status Apply(PackedRows rows);

  // For a version whose rows CountRun has counted.
  const Table& TableOf(const TableVersion* version) const { return targets_.at(version).table; }

  // No more rows of `version` follow.
  Status Forget(const TableVersion* version);
  // The target's tables may have changed.
  Status ForgetAll();

  // A change to a row passes all its versions from the same transaction, so one that changes often
  // calls for a commit.
  bool has_busy_row() const { return has_busy_row_; }
  void ForgetChanges() {
    changes_by_hash_.fill(0);
    has_busy_row_ = false;
  }

 private:
  enum class Kind : uint8_t { kDelete, kInsert, kOverwrite, kUpsert };

  struct Target {
    Table table;
    std::map<std::string, std::string> prepared;  // Names, by a statement's shape.

    // The parameters that are not yet sent: each ends with a zero, and has its offset listed.
    Bytes text;
    std::vector<size_t> offsets;
    // The rows that they belong to, which wait for more of their kind.
    size_t rows = 0;
    Kind kind = Kind::kUpsert;
    absl::flat_hash_set<size_t> key_hashes;

    void AddParameter(const Cell& cell);
  };

  Result<Target*> TargetFor(const TableVersion* version);
  size_t CountNew(PackedRows rows);
  Status Copy(Target& target, PackedRows rows);
  Status Pipeline(PackedRows rows);
  Kind KindOf(const Row& row, const Table& table) const;
  Status Add(const Row& row);
  Status SendUpdate(Target& target, const Row& row);
  Status SendGathered(Target& target);
  Status SendAllGathered();
  // Sends the statement of `shape_`.
  template <typename MakeSql>
  Status Send(Target& target, std::span<const size_t> offsets, MakeSql make_sql);
  Status RollBack(Error error);

  pg::Connection& connection_;
  const Conditions& conditions_;
  SharedColumns* const shared_;  // Null without shards.
  std::map<const TableVersion*, Target> targets_;
  size_t prepared_count_ = 0;
  uint64_t last_name_ = 0;
  // For how many more runs it uses upserts alone, since the target's rows were not the source's.
  int careful_runs_ = 0;
  RowReader reader_;
  std::array<uint8_t, 4096> changes_by_hash_{};
  bool has_busy_row_ = false;

  std::vector<Target*> gathering_;  // It may name one twice, or one that has sent its rows.
  std::vector<const char*> pointers_;
  std::string shape_;
};

}  // namespace tidemark::mirror
