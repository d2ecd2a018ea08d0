#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "columnar/parquet_module.h"
#include "sink/iceberg/metadata.h"

// Manifests, which list a snapshot's files, and manifest lists. Both are Avro files.
namespace tidemark::iceberg {

// The ids of the columns of a position delete file.
inline constexpr int32_t kDeletedPathId = 2147483546;
inline constexpr int32_t kDeletedPositionId = 2147483545;

struct ColumnMetrics {
  int32_t id = 0;
  std::optional<int64_t> bytes;
  std::optional<int64_t> values;
  std::optional<int64_t> nulls;
  std::optional<int64_t> nans;
  std::optional<std::string> lower;
  std::optional<std::string> upper;
};

// A data file or a delete file, as a manifest has it.
struct Entry {
  // The values of these two are the format's.
  enum class Status : uint8_t { kExisting, kAdded, kDeleted };
  enum class Content : uint8_t { kData, kPositionDeletes, kEqualityDeletes };

  std::string path;
  int64_t rows = 0;
  int64_t bytes = 0;
  std::vector<ColumnMetrics> metrics;
  Content content = Content::kData;
  std::string format = "PARQUET";
  int spec_id = 0;
  std::optional<int32_t> shard;  // The partition. A file that has none is the first shard's.
  std::string target;            // The one data file that these deletes are for, if that is known.
  // Where a deletion vector is in its file.
  std::optional<int64_t> vector_offset;
  std::optional<int64_t> vector_bytes;

  Status status = Status::kAdded;
  int64_t snapshot_id = 0;
  int64_t sequence = 0;
  int64_t file_sequence = 0;
  std::optional<int64_t> first_row_id;

  bool is_data() const { return content == Content::kData; }
  bool is_live() const { return status != Status::kDeleted; }
};

struct Manifest {
  std::string path;
  int64_t bytes = 0;
  int spec_id = 0;
  bool has_data = true;  // If not, it has deletes.
  int64_t snapshot_id = 0;
  int64_t sequence = 0;
  std::optional<int64_t> first_row_id;
  std::vector<Entry> entries;
};

// A snapshot's manifests.
using Contents = std::vector<std::shared_ptr<const Manifest>>;

// The errors of these two have a cause that does not name the file. ReadManifestList leaves the
// entries for ReadEntries, which fills in what they inherit.
Result<std::vector<Manifest>> ReadManifestList(std::string_view file);
Status ReadEntries(std::string_view file, Manifest& manifest);

std::string ManifestFile(const Manifest& manifest, const Metadata& table);
std::string ManifestListFile(const Contents& contents, const Snapshot& snapshot,
                             const Metadata& table);

// Sets the metrics of `entry`, whose `rows` are set, from its Parquet file's footer.
void SetMetrics(const Fields& fields, std::span<const columnar::FieldStatistics> statistics,
                Entry& entry);

}  // namespace tidemark::iceberg
