#pragma once

#include <absl/container/flat_hash_set.h>

#include <map>
#include <span>

#include "row/batch.h"
#include "sink/sql/mirror_table.h"

namespace tidemark::mirror {

// Applies rows in their order, inside the connection's transaction. A long run of new rows in one
// table goes by COPY. Other changes go by prepared statements in one pipeline, where neighbours of
// one kind share a statement.
class Applier {
 public:
  using PackedRows = std::span<const std::string_view>;

  Applier(pg::Connection& connection, bool triggers_are_off)
      : connection_(connection), triggers_are_off_(triggers_are_off) {}

  // How many of the first `rows` Apply should get together.
  Result<size_t> CountRun(PackedRows rows);
  // Applies all of them or none. An error of the kind kUnfitRow leaves the transaction usable.
  Status Apply(PackedRows rows);

 private:
  struct Target {
    Table table;
    std::map<std::string, std::string> prepared;  // Names, by a statement's shape.
    int copy_pause = 0;  // For how many runs it goes without COPY, which has met an existing row.
  };

  Result<Target*> TargetFor(const TableVersion* version);
  size_t CountNew(PackedRows rows);
  Status Copy(Target& target, PackedRows rows);
  Status Pipeline(PackedRows rows);
  Status Add(const Row& row);
  Status SendUpdate(Target& target, const Row& row);
  Status SendGathered();
  void AddParameter(const Cell& cell);
  // Sends the statement of `shape_`, with the next `count` parameters.
  template <typename MakeSql>
  Status Send(Target& target, size_t count, MakeSql make_sql);
  Status RollBack(Error error);

  pg::Connection& connection_;
  const bool triggers_are_off_;
  std::map<const TableVersion*, Target> targets_;
  size_t prepared_count_ = 0;
  RowReader reader_;

  // The upserts or the deletes that wait for more of their kind.
  Target* gathered_for_ = nullptr;
  bool gathers_deletes_ = false;
  size_t gathered_rows_ = 0;
  absl::flat_hash_set<size_t> gathered_keys_;  // Hashes.

  Bytes text_;                      // Of parameters, each with a zero at its end, or of a COPY.
  std::vector<size_t> parameters_;  // Offsets in that.
  size_t sent_parameters_ = 0;
  std::vector<const char*> pointers_;
  std::string shape_;
};

}  // namespace tidemark::mirror
