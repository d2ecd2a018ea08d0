#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/parallel.h"
#include "base/spool.h"
#include "sink/iceberg/config.h"

namespace tidemark {
class S3Client;
}

namespace tidemark::iceberg {

using Properties = std::map<std::string, std::string, std::less<>>;

// Holds the connections to S3 that a sink's tables share. For one thread. The constructor's
// arguments must outlive it.
class Storage {
 public:
  Storage(const Config& config, const SpillSpace& spill, const std::stop_token& stop)
      : config_(config),
        memory_(*spill.memory, spill.memory->limit_bytes() / 8),
        uploads_(*spill.memory, spill.memory->limit_bytes() / 4),
        space_{&memory_, spill.disk, spill.directory},
        stop_(stop) {}

  // Calls `work` for each index below `count`. The calls take turns, so that their waits for S3
  // overlap. Each has to keep to a table of its own.
  Status ForEach(size_t count, const std::function<Status(size_t index)>& work);
  // For a part of such work that uses what the tables share while it waits.
  auto KeepTurn() { return turns_.Keep(); }

 private:
  friend class Files;

  Result<std::shared_ptr<S3Client>> ClientFor(const std::string& bucket, const Properties& access);

  const Config& config_;
  Monitor memory_;   // For files on their way to S3.
  Monitor uploads_;  // For their parts that are being sent.
  const SpillSpace space_;
  const std::stop_token& stop_;
  std::map<std::string, std::shared_ptr<S3Client>> clients_;
  Turns turns_;
};

// Reads and writes files by their locations, such as file:///dir/name and s3://bucket/name. A file
// appears whole and durable, or not at all. A missing file is an error that a retry may mend, since
// another engine may have replaced it. For one thread.
class Files {
 public:
  // Returns what a catalog has said of how to reach the files.
  using Access = std::function<Result<const Properties*>()>;

  class Output {
   public:
    virtual ~Output() = default;
    virtual Status Write(std::string_view bytes) = 0;
    // Returns false if another file has the name.
    virtual Result<bool> Close() = 0;
  };

  explicit Files(Storage& storage, Access access = {})
      : storage_(storage), access_(std::move(access)) {}

  // This object must outlive the result.
  Result<std::unique_ptr<Output>> Create(const std::string& location);
  // Returns false if another file has the name. Of two writers at once, only one succeeds.
  Result<bool> WriteIfAbsent(const std::string& location, std::string_view bytes);
  // For a name that nobody else could choose.
  Status Write(const std::string& location, std::string_view bytes);
  Status Replace(const std::string& location, std::string_view bytes);

  Result<std::string> Read(const std::string& location, uint64_t offset, size_t size);
  Result<std::string> ReadAll(const std::string& location);
  // Returns the names in `directory` that start with `prefix`.
  Result<std::vector<std::string>> List(const std::string& directory, const std::string& prefix);
  // A missing file is no error.
  Status Remove(const std::string& location);

 private:
  class BucketOutput;
  struct Place {
    std::shared_ptr<S3Client> bucket;  // Null for a local file.
    std::string path;
  };

  Result<Place> Locate(std::string_view location);

  Storage& storage_;
  Access access_;
};

inline std::string_view FileNameOf(std::string_view location) {
  return location.substr(location.rfind('/') + 1);
}

}  // namespace tidemark::iceberg
