#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <optional>
#include "base/timestamp.h"
#include "row/table.h"
#include "sink/sink.h"

namespace tidemark {

enum class PartitionFormat : uint8_t { kDaily, kHourly, kFlat, kTable };

// These two give the stamp and the topic as a file's name has them.
std::string FileStamp(Timestamp timestamp);
std::string TopicInFileName(const std::string& prefix, const TableVersion& table);

struct FileName {
  std::string stamp;
  std::string topic;  // Empty for a .RESOLVED file.
};
// Returns nothing for a name that no FileNamer gives. A table's directory is not part of the name.
std::optional<FileName> ParseFileName(std::string_view name);

// Names one attempt's files, relative to the sink's root, so that they sort in the order of
// writing, apart from a table's directory. For one thread.
//   <stamp>-<run>-<node>-<sink>-<seq>-<topic>-<schema>.ndjson   and   <stamp>.RESOLVED
// <run> starts with the epoch. If <run> were random, a resumed scan could sort before the scan that
// it replaces, whose old rows would then overrule newer deletes.
class FileNamer {
 public:
  FileNamer(PartitionFormat format, std::string topic_prefix, std::string extension,
            const SinkRun& run, uint32_t shard = 0);

  // `lower_bound` never falls from call to call.
  std::string NextDataFile(Timestamp lower_bound, const TableVersion& table);
  std::string ResolvedFile(Timestamp resolved) const;

 private:
  std::string Stamped(Timestamp stamp) const;

  PartitionFormat format_;
  std::string topic_prefix_;
  std::string extension_;
  std::string run_;  // The <run>-<node> part of each name.
  uint32_t files_ = 0;
};

}  // namespace tidemark
