#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/uri.h"
#include "pg/connection.h"
#include "row/batch.h"

namespace tidemark::mirror {

// Loads a first scan into new tables over several connections, and builds their keys afterwards.
// Only the rows of the feed's first snapshot are sure to come once each. Those rows may be
// committed before their checkpoint: a later attempt builds the keys first, and overwrites the
// rows. For one thread.
class Loader {
 public:
  using Rows = std::span<const std::string_view>;

  // `fence` is a query that finds and locks a row for as long as this attempt owns the feed.
  Loader(Uri uri, std::string fence) : uri_(std::move(uri)), fence_(std::move(fence)) {}

  // Takes a new table. `key` is the statement that builds its key.
  void Add(const TableVersion& table, std::string copy, std::vector<size_t> written,
           std::string key);

  // Sends the first of `rows` that are of the snapshot, and returns how many those are. An error of
  // the kind kRecycle means that the target has refused a row, which the next attempt gives to the
  // Applier.
  Result<size_t> Take(Rows rows, const std::stop_token& stop);
  // Commits all the rows so far.
  Status Commit(const std::stop_token& stop);
  // Commits, and builds the keys. Nothing is taken afterwards.
  Status Finish(const std::stop_token& stop);

 private:
  struct Table {
    std::string copy;
    std::vector<size_t> written;
    std::string key;
  };
  struct Lane {
    pg::Connection connection;
    const Table* copying = nullptr;
  };

  Result<Lane*> NextLane(const std::stop_token& stop);
  Status Send(Lane& lane, const Table& table, Rows rows);
  static Status EndCopy(Lane& lane);

  const Uri uri_;
  const std::string fence_;
  std::map<uint32_t, Table> tables_;
  std::vector<Lane> lanes_;
  size_t lanes_max_ = 4;
  size_t turn_ = 0;
  Timestamp snapshot_;
  RowReader reader_;
  Bytes text_;
};

}  // namespace tidemark::mirror
