#pragma once

#include <compare>
#include <optional>
#include <string>

#include "base/units.h"
#include "base/uri.h"
#include "row/table.h"
#include "sink/existing_rows.h"

namespace tidemark::iceberg {

struct TableName {
  std::string space;  // The namespace, which has one level.
  std::string name;

  std::string ToString() const { return space + "." + name; }
  auto operator<=>(const TableName&) const = default;
};

// What an Iceberg sink's URI says.
struct Config {
  static Result<Config> Read(const Uri& uri);

  // Escapes what a catalog or a path could take for more than a name.
  TableName NameOf(const TablePath& path) const;
  // The URI of `bucket`, with those of this URI's parameters that are for S3.
  Uri BucketUri(const std::string& bucket) const;

  Uri uri;
  bool has_catalog = false;
  std::string location;  // The catalog's URL, or the tables' directory. It ends in no slash.
  ExistingRows existing_rows = ExistingRows::kRefuse;
  std::optional<int> format_version;
  size_t file_bytes = 128 * kMiB;
  Duration expire_after = std::chrono::hours(24);
  // If set, local files have to be below this directory. If it is empty, there may be none.
  std::optional<std::string> files_dir;
};

}  // namespace tidemark::iceberg
