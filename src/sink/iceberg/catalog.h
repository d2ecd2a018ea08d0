#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>

#include "sink/iceberg/metadata.h"

namespace tidemark::iceberg {

// One table's part of a commit, in the terms of the REST protocol.
struct Change {
  // The change holds only while the table's schema and current snapshot are those of `base`.
  Change(TableName table_name, const Metadata& base);

  void Update(const char* action, Json members) {
    members["action"] = action;
    updates.push_back(std::move(members));
  }

  TableName table;
  Json requirements = Json::array();
  Json updates = Json::array();
};

// Knows each table's current metadata, and replaces it atomically. For one thread.
class Catalog {
 public:
  virtual ~Catalog() = default;

  // Returns nothing if there is no such table.
  virtual Result<std::optional<LoadedTable>> Load(const TableName& table) = 0;
  // Creates the table and its namespace, unless they exist. The catalog may choose other field ids.
  virtual Status Create(const TableName& table, const Fields& schema, int format_version,
                        const Properties& properties) = 0;
  // Whether Commit takes several changes, and makes all of them or none.
  virtual bool has_transactions() const = 0;
  // After an error, the changes may have been made, or may yet be. Only Load can tell. A conflict
  // is an error that a retry may mend.
  virtual Status Commit(std::span<const Change> changes) = 0;
};

// The arguments of these two must outlive the catalog. `stop` is read at each wait.
Result<std::unique_ptr<Catalog>> OpenRestCatalog(const Config& config, const std::stop_token& stop);
// Keeps each table's versions in its own directory, as Hadoop's tables do.
Result<std::unique_ptr<Catalog>> OpenDirectoryCatalog(const Config& config, Storage& storage,
                                                      bool is_read_only);

// Does to a table's metadata file what a REST catalog would. Returns false if a requirement fails.
// Throws a std::exception if the metadata is damaged.
bool ApplyChange(const Change& change, Json& metadata);
Json NewMetadata(const std::string& location, const Fields& schema, int format_version,
                 const Properties& properties);

}  // namespace tidemark::iceberg
