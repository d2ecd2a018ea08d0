#pragma once

#include <functional>

#include "columnar/parquet.h"
#include "sink/iceberg/catalog.h"
#include "sink/iceberg/manifest.h"
#include "sink/iceberg/state.h"

namespace tidemark::iceberg {

// What the tables of one sink share. For one thread.
struct Warehouse {
  static Result<std::unique_ptr<Warehouse>> Open(const Uri& uri, const SpillSpace& spill,
                                                 bool is_read_only, const std::stop_token& stop);
  Warehouse(Config given, const SpillSpace& space)
      : config(std::move(given)),
        spill(space),
        sorting_memory(*space.memory, space.memory->limit_bytes() / 2,
                       space.memory->limit_bytes() / 2),
        sorting{&sorting_memory, space.disk, space.directory},
        storage(config, spill, stop) {}

  // Tells this feed and shard from any other.
  std::string WriterName() const;
  // What the names of this writer's files start with.
  std::string FilePrefix() const;
  // The same, with the number of `commit`.
  std::string CommitPrefix() const;

  const Config config;
  const SpillSpace spill;
  Monitor sorting_memory;  // Half of the sink's, whatever its open files take.
  const SpillSpace sorting;
  std::stop_token stop;  // That of the sink's call in progress.
  Storage storage;
  std::unique_ptr<Catalog> catalog;

  // The rest is for a writer.
  std::string feed_id;  // The same for all shards.
  std::optional<int32_t> shard;
  columnar::Codec codec = columnar::Codec::kZstd;
  // The number of the commit that new files are for. It is part of their names.
  uint64_t commit = 1;
  size_t open_files = 0;
};

// An Iceberg table, as it was when last loaded. For one thread. The warehouse must outlive it.
class Table {
 public:
  Table(Warehouse& warehouse, TableName name);
  Table(const Table&) = delete;

  // Each later load fails if `check` does.
  void set_check(std::function<Status(const History&)> check) { check_ = std::move(check); }
  // Returns nothing if there is no such table.
  Result<std::optional<History>> Load();
  // Creates the table if it is missing, and loads it.
  Result<History> Create(Fields schema, int format_version);
  // Fails if the table is gone.
  Result<History> Reload();

  // Sends the change that `make` returns, and loads the table again, until `make` returns nothing.
  // `history` is from the last load.
  using MakeChange = std::function<Result<std::optional<Change>>(const History& history)>;
  Status Alter(History history, const MakeChange& make);

  // The files of the current snapshot. They are valid until the table is loaded again.
  Result<const Contents*> ReadContents();
  // Reads only the manifests that `known` and the current snapshot lack.
  Result<Contents> ReadContentsOf(const Snapshot& snapshot, const Contents& known = {});
  // Spares ReadContents its work if the snapshot with this list becomes the current one.
  void Expect(std::string manifest_list, Contents contents);

  Result<columnar::ParquetReader> OpenFile(const Entry& file, const Fields& fields);
  // Names the file, for an error of its reader.
  static Error Unreadable(const std::string& path, Error error);

  // Returns a location that no file has. `directory` is data or metadata.
  std::string NewLocation(std::string_view directory, std::string_view extension) const;
  // Whether this writer's shard has the file's rows.
  bool Owns(const Entry& file) const {
    return file.shard.value_or(0) == warehouse_.shard.value_or(0);
  }

  // What the table says of this writer's last commit. The commit is zero if there is none.
  Claim claim() const;

  Warehouse& warehouse() const { return warehouse_; }
  const TableName& name() const { return name_; }
  const Metadata& metadata() const { return metadata_; }
  Files& files() { return files_; }

 private:
  Result<const Properties*> FreshAccess();
  void SetAccess(Properties access);

  Warehouse& warehouse_;
  const TableName name_;
  std::function<Status(const History&)> check_;
  Metadata metadata_;
  Properties access_;
  int64_t renew_access_millis_ = INT64_MAX;
  Files files_;
  // Each is a manifest list's location, with the contents.
  std::pair<std::string, Contents> read_;
  std::pair<std::string, Contents> expected_;
};

// Paces the tries of one commit.
class CommitTries {
 public:
  // Waits a moment, or returns the error to give up with. `outcome` is that of the last try, which
  // the table does not show.
  Status Again(const Status& outcome, const std::stop_token& stop);

 private:
  int tries_ = 0;
  bool was_refused_ = false;
};

// Calls `visit` for each file that is part of the snapshot.
template <typename Visit>
void ForEachFile(const Contents& contents, Visit visit) {
  for (const auto& manifest : contents) {
    for (const Entry& entry : manifest->entries) {
      if (entry.is_live()) visit(entry);
    }
  }
}

}  // namespace tidemark::iceberg
