#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/spool.h"
#include "sink/iceberg/key_changes.h"

namespace rocksdb {
class DB;
class Iterator;
class SstFileWriter;
class Status;
class WriteBatch;
}  // namespace rocksdb

namespace tidemark::iceberg {

// Maps the keys of a feed's tables to the locations of their rows, in a RocksDB that is opened at
// its first use. It is a cache: a crash may lose its last writes, but never keeps a later write
// without the earlier ones. Damage removes the index, and is an error that a retry mends. For one
// thread.
class KeyIndex {
 public:
  // Reads and replaces the entries of one space, in the order of their keys.
  class Pass {
   public:
    Pass(KeyIndex& index, uint32_t space);
    ~Pass();

    // Each key has to be higher than the one before.
    Status Find(std::string_view key, std::vector<Location>& locations);
    // Replaces what Find has just returned.
    Status Set(std::span<const Location> locations);
    Status Finish();

   private:
    Status Seek();
    Status WriteFile();
    Status IngestFile();

    KeyIndex& index_;
    std::string key_;  // The space and the key.
    const std::string end_;
    struct Bound;
    const std::unique_ptr<Bound> bound_;
    std::unique_ptr<rocksdb::Iterator> iterator_;
    bool has_sought_ = false;
    int steps_ = 0;  // How many entries to step over before a seek.
    bool was_found_ = false;
    // A few entries go through the log. Many go into a file, which costs less for each.
    const std::unique_ptr<rocksdb::WriteBatch> batch_;
    std::unique_ptr<rocksdb::SstFileWriter> file_;
    Bytes value_;
  };

  // The directory must outlive the index.
  KeyIndex(const SpillDirectory& directory, std::string feed_id);
  ~KeyIndex();

  // Returns a number for a space or a file, which this index has never returned before.
  Result<uint32_t> NewNumber();
  // A table's record says which space has its keys, and of which files.
  Result<std::optional<std::string>> ReadRecord(const std::string& table);
  Status WriteRecord(const std::string& table, std::string_view record);
  // Removes a table's record and its space.
  Status Remove(const std::string& table, uint32_t space);

 private:
  Status Open();
  Status Checked(const rocksdb::Status& status);

  const SpillDirectory& directory_;
  const std::string feed_id_;
  std::string path_;
  std::unique_ptr<rocksdb::DB> db_;
  bool is_damaged_ = false;
  uint32_t next_number_ = 0;
  uint32_t reserved_until_ = 0;
};

}  // namespace tidemark::iceberg
