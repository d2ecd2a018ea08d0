#pragma once

#include <absl/container/node_hash_map.h>

#include "sink/iceberg/deletes.h"
#include "sink/iceberg/key_index.h"
#include "sink/iceberg/state.h"

namespace tidemark::iceberg {

// Knows which rows of a table's files are alive, as readers will see them after the next snapshot,
// and where each key's row is. With shards it has only its own shard's files. For one thread. The
// constructor's arguments must outlive it.
//
// The index lists, for each key, at least the rows that are alive in the published table or in the
// stage. Whether a listed row is alive is decided here, from the deletes. So the index stays usable
// whatever becomes of a stage, and only files that it does not know have to be read.
class LiveRows {
 public:
  struct File {
    Entry entry;
    bool is_staged = false;
    Positions dead;                // As published.
    Positions killed;              // By the stage.
    int64_t listed_deletes = 0;    // What the file's own delete files say that they hold.
    bool has_odd_deletes = false;  // Its deletes are not in one file of their own.

    bool IsAlive(uint32_t row) const { return !dead.contains(row) && !killed.contains(row); }
    int64_t live_rows() const {
      return entry.rows - static_cast<int64_t>(dead.cardinality() + killed.cardinality());
    }
  };
  using FilesByNumber = absl::node_hash_map<uint32_t, File>;

  // A key whose last changes left values out. Its new row has yet to be written.
  struct Unfinished {
    Location old_row;
    bool is_moved = false;          // If so, the first patch says where the old row is.
    std::vector<uint64_t> patches;  // Empty if the key needs nothing more.
  };

  LiveRows(Table& table, KeyIndex& index, TableState& state)
      : table_(table), index_(index), state_(state) {}

  // Catches up with the table as it was last loaded, and applies the stage to it. The stage's files
  // must be finished, and all changes applied. Returns whether anything had to be done. Unless
  // `is_expected`, the log says if files have to be indexed.
  Result<bool> Sync(bool is_expected = false);
  bool is_open() const { return space_ != 0; }
  // Forgets all files, and removes the table's keys from the index.
  Status Reset();

  // Adds a file to the stage, before its rows are known. Returns its number.
  Result<uint32_t> AddStaged(const Entry& file);
  // Call this once the stage has been published.
  Status NotePublished();

  KeyIndex& index() const { return index_; }
  uint32_t space() const { return space_; }
  // `pass` is over that space.
  Status Apply(KeyIndex::Pass& pass, const KeyChanges::Group& group, Unfinished& unfinished);
  // Returns the location of the key's row, or of no file.
  Result<Location> Find(std::string_view key);

  FilesByNumber& files() { return files_; }

 private:
  struct Listing;

  Result<Listing> List();
  bool Matches(const Listing& listing) const;
  Status Open(std::map<uint32_t, uint64_t>& known_dead);
  Status ReadAllDeletes(const Listing& listing, const std::map<std::string_view, File*>& files);
  Status IndexFiles(const std::map<uint32_t, uint64_t>& known_dead, bool is_expected);
  Status ReadKeys(uint32_t number, std::optional<uint64_t> first_order, KeyChanges& changes);
  Status ReadStage(KeyChanges& changes);
  Status Save();
  void Classify();

  Table& table_;
  KeyIndex& index_;
  TableState& state_;
  uint32_t space_ = 0;
  FilesByNumber files_;
  std::set<std::string> loose_deletes_;  // The delete files that are not for one data file.
  uint64_t removed_keys_ = 0;            // About how many keys in the index have no row.
  std::vector<Location> found_;
  std::vector<Location> alive_;
  std::vector<Location> kept_;
};

// The fields of a stage's file of removals.
Fields RemovalFields();

}  // namespace tidemark::iceberg
