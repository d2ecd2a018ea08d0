#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <map>
#include <span>

#include "row/batch.h"
#include "sink/sql/mirror_table.h"
#include "sink/sql/shared_columns.h"

namespace tidemark::mirror {

// Appends the cells at `positions` in COPY's text format.
void AppendCopyLine(const Row& row, const std::vector<size_t>& positions, Bytes& text);

// Applies rows to a mirror's tables, inside the connection's transaction. For one thread. The
// constructor's arguments must outlive the applier.
// Each table's rows are applied in order. A long run of new rows goes by COPY. Other changes go by
// prepared statements in one pipeline, where a table's successive writes, or deletes, share a
// statement. Changes to other tables may overtake them meanwhile, unless a trigger could see the
// difference.
class Applier {
 public:
  using PackedRows = std::span<const std::string_view>;

  Applier(pg::Connection& connection, const Conditions& conditions, SharedColumns* shared)
      : connection_(connection), conditions_(conditions), shared_(shared) {}

  // Whether the rows are new ones of one table, and worth a COPY of their own.
  bool IsCopied(PackedRows rows) const;
  bool ContinuesCopy(PackedRows rows) const;
  // Begins a COPY, or continues the open one. Until EndCopy the connection is of no other use.
  Status Copy(PackedRows rows);
  // Applies all the rows of the COPY or none, as Apply does.
  Status EndCopy();

  // Returns how many of the first `rows` form a run, which Apply should get together. A notice ends
  // a run.
  Result<size_t> CountRun(PackedRows rows);
  // Applies all of `rows` or none. An error of the kind kUnfitRow leaves the transaction usable.
  Status Apply(PackedRows rows);

  // CountRun must have counted a row of `version`.
  const Table& TableOf(const TableVersion* version) const { return targets_.at(version).table; }

  // Frees what is kept for `version`, of which no more rows follow.
  Status Forget(const TableVersion* version);
  // Frees what is kept for every version. Call it when the target's tables may have changed.
  Status ForgetAll();

  // Whether a row has changed so often that a commit is due. Each change to a row has to step over
  // all the versions of the row that the same transaction has written.
  bool has_busy_row() const { return has_busy_row_; }
  void ForgetChanges() {
    changes_by_hash_.fill(0);
    has_busy_row_ = false;
  }

 private:
  enum class Kind : uint8_t { kDelete, kInsert, kOverwrite, kUpsert };

  struct Target {
    Table table;
    std::map<std::string, std::string> prepared;  // Statements' names, by their shapes.

    // The parameters that are not yet sent. Each ends with a zero byte, and `offsets` says where it
    // starts.
    Bytes text;
    std::vector<size_t> offsets;
    // The rows that those parameters belong to, which wait to share a statement with more of their
    // kind.
    size_t rows = 0;
    Kind kind = Kind::kUpsert;
    absl::flat_hash_map<size_t, size_t> key_hashes;  // With the number of each one's row.

    bool is_full() const;
    void AddParameter(const Cell& cell);
  };

  // The first row's target. If that has to be read, so are those of the rows up to the next notice.
  Result<Target*> TargetFor(PackedRows rows);
  static size_t CountNew(PackedRows rows);
  Status Pipeline(PackedRows rows);
  Kind KindOf(const Row& row, const Table& table) const;
  Status Add(const Row& row);
  static bool Supersede(Target& target, const Row& row, size_t hash);
  Status AddKeyless(Target& target, const Row& row);
  Status SendUpdate(Target& target, const Row& row);
  Status SendGathered(Target& target);
  Status SendAllGathered();
  // Sends the statement that `shape_` identifies. `make_sql` is called if the statement is not yet
  // prepared.
  template <typename MakeSql>
  Status Send(Target& target, std::span<const size_t> offsets, MakeSql make_sql);
  Status RollBack(Error error);

  pg::Connection& connection_;
  const Conditions& conditions_;
  SharedColumns* const shared_;  // Null without shards.
  std::map<const TableVersion*, Target> targets_;
  const TableVersion* copying_ = nullptr;
  size_t prepared_count_ = 0;
  uint64_t last_name_ = 0;
  // For how many more runs every write is an upsert, because the target's rows have turned out to
  // differ from the source's.
  int upsert_only_runs_ = 0;
  RowReader reader_;
  std::array<uint8_t, 4096> changes_by_hash_{};
  bool has_busy_row_ = false;

  // The targets that have gathered rows. One may be listed twice, or may have sent its rows
  // already.
  std::vector<Target*> gathering_;
  std::vector<const char*> pointers_;
  std::string shape_;
};

}  // namespace tidemark::mirror
