#include "sink/storage/file_name.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/checksum.h"
#include "row/names.h"

namespace tidemark {
namespace {

// A file's name has at most 255 bytes. A topic that would not fit is cut, and ends in a checksum of
// the whole topic.
std::string FitTopic(std::string topic) {
  constexpr size_t kTopicBytesMax = 160;
  if (topic.size() <= kTopicBytesMax) return topic;
  return fmt::format("{}_{:08x}", topic.substr(0, kTopicBytesMax - 9), Crc32(topic));
}

}  // namespace

FileNamer::FileNamer(PartitionFormat format, std::string topic_prefix, std::string extension,
                     const SinkRun& run, uint32_t shard)
    : format_(format),
      topic_prefix_(std::move(topic_prefix)),
      extension_(std::move(extension)),
      run_(fmt::format("{:08x}{:.8}-{}", run.epoch, run.feed_id, shard + 1)) {}

std::string FileStamp(Timestamp timestamp) {
  return fmt::format("{}{:09}{:010}", timestamp.FormatUtc("%Y%m%d%H%M%S"),
                     timestamp.wall_nanos % 1'000'000'000, timestamp.logical);
}

std::optional<FileName> ParseFileName(std::string_view name) {
  constexpr size_t kStampBytes = 33;
  const size_t start = name.rfind('/') + 1;
  if (name.size() < start + kStampBytes ||
      name.find_first_not_of("0123456789-/") < start + kStampBytes) {
    return std::nullopt;
  }
  const std::string stamp(name.substr(start, kStampBytes));
  name.remove_prefix(start + kStampBytes);
  if (name == ".RESOLVED") return FileName{stamp};
  const size_t end = name.rfind('-');
  size_t topic = 0;  // Past the hyphens around the run, the node, the sink and the sequence.
  for (int hyphen = 0; hyphen < 5; ++hyphen)
    topic = std::min(name.find('-', topic), name.size()) + 1;
  if (end == std::string_view::npos || end <= topic) return std::nullopt;
  return FileName{stamp, std::string(name.substr(topic, end - topic))};
}

std::string TopicInFileName(const std::string& prefix, const TableVersion& table) {
  std::string_view topic = table.topic;
  if (!table.family.empty()) topic.remove_suffix(table.family.size() + 1);
  const std::string family = table.family.empty() ? "" : "+" + EscapeTopic(table.family);
  return FitTopic(EscapeTopic(prefix + std::string(topic)) + family);
}

std::string FileNamer::NextDataFile(Timestamp lower_bound, const TableVersion& table) {
  const std::string topic = TopicInFileName(topic_prefix_, table);
  return fmt::format("{}{}-{}-1-{:08x}-{}-{:x}{}",
                     format_ == PartitionFormat::kTable ? topic + "/" : "", Stamped(lower_bound),
                     run_, files_++, topic, table.version, extension_);
}

std::string FileNamer::ResolvedFile(Timestamp resolved) const {
  return Stamped(resolved) + ".RESOLVED";
}

std::string FileNamer::Stamped(Timestamp stamp) const {
  const char* directory = "";
  if (format_ < PartitionFormat::kFlat) {
    directory = format_ == PartitionFormat::kDaily ? "%F/" : "%F/%H/";
  }
  return stamp.FormatUtc(directory) + FileStamp(stamp);
}

}  // namespace tidemark
