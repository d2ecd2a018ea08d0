#include <algorithm>

#include "base/wait.h"
#include "sink/storage/archive.h"
#include "sink/storage/file_name.h"
#include "sink/storage/file_reader.h"
#include "sink/storage/s3_config.h"
#include "sink/storage/storage_sinks.h"

namespace tidemark {
namespace {

constexpr size_t kChunkBytes = 4 * kMiB;

// Reads the files of a directory or a bucket in the order of their names. With `has_stragglers` it
// reads only as far as the last .RESOLVED file.
class StorageReadback final : public MessageReadback {
 public:
  StorageReadback(std::unique_ptr<Archive> archive, std::map<std::string, std::string> topics,
                  bool has_stragglers, OnUnreadable on_unreadable)
      : archive_(std::move(archive)),
        topics_(std::move(topics)),
        has_stragglers_(has_stragglers),
        on_unreadable_(std::move(on_unreadable)) {}

  Result<bool> ReadMore(const Visit& visit, const std::stop_token& stop) override {
    TM_ASSIGN(Archive::Sizes first, archive_->List(last_name_, stop));
    while (has_stragglers_ && !first.empty() && !first.rbegin()->first.ends_with(".RESOLVED"))
      first.erase(std::prev(first.end()));
    if (first.empty()) {
      if (std::exchange(has_seen_end_, true)) TM_TRY(Sleep(std::chrono::milliseconds(100), stop));
      return true;
    }
    // List again, since a listing may miss a file that appears meanwhile, and yet include a later
    // one.
    TM_ASSIGN(const Archive::Sizes sizes, archive_->List(last_name_, stop));
    for (const auto& [name, size] : sizes) {
      if (name > first.rbegin()->first) break;
      last_name_ = name;
      Status read = ReadFile(name, size, visit, stop);
      if (!read && read.error().kind != ErrorKind::kUnfitRow) return read.error();
      if (!read) on_unreadable_(name, read.error().cause);
      // A file stamped after the reading began also counts as the end. Otherwise a feed that writes
      // as fast as this reads would never be caught up with.
      has_seen_end_ |= ParseFileName(name).value_or(FileName()).stamp > opened_;
    }
    return has_seen_end_;
  }

  size_t streams() const override { return 1; }

 private:
  Status ReadFile(const std::string& name, uint64_t size, const Visit& visit,
                  const std::stop_token& stop) {
    const auto parts = ParseFileName(name);
    if (!parts) return {};
    std::string chunk;
    uint64_t offset = 0;
    const auto read = [&]() -> Result<std::string_view> {
      if (stop.stop_requested()) return Stopped();
      if (offset == size) return std::string_view();
      TM_ASSIGN(chunk, archive_->Read(name, offset, std::min(kChunkBytes, size - offset), stop));
      offset += chunk.size();
      return std::string_view(chunk);
    };
    DeliveredMessage delivery{.place = name};
    const auto pass = [&](std::string_view value) {
      ++delivery.position;
      delivery.value = value;
      return visit(delivery);
    };
    if (parts->topic.empty()) {
      TM_ASSIGN(const std::string_view marker, read());
      return pass(marker);
    }
    // The topic of a table that is gone stays as the file's name spells it.
    delivery.topic = topics_.emplace(parts->topic, parts->topic).first->second;
    if (!name.ends_with(".parquet")) return ReadRecords(name, read, pass);
    return ReadParquetRecords(
        size,
        [&](uint64_t from, size_t bytes) {
          return stop.stop_requested() ? Stopped() : archive_->Read(name, from, bytes, stop);
        },
        pass);
  }

  const std::unique_ptr<Archive> archive_;
  std::map<std::string, std::string> topics_;  // By their spelling in a file's name.
  const bool has_stragglers_;
  const OnUnreadable on_unreadable_;
  const std::string opened_ = FileStamp(Timestamp::Now());
  std::string last_name_;
  bool has_seen_end_ = false;
};

}  // namespace

Result<std::unique_ptr<MessageReadback>> ReadBackStorage(const ReadbackRequest& request,
                                                         const std::stop_token& stop) {
  Uri uri = request.uri;
  if (uri.scheme.ends_with("nodelocal")) uri.path.insert(0, request.files_dir);
  TM_ASSIGN(auto archive, OpenArchive(uri));
  TM_TRY(archive->List("", stop));
  const std::string prefix = uri.Find("topic_prefix").value_or("");
  std::map<std::string, std::string> topics;
  for (const TableVersion& table : request.tables)
    topics[TopicInFileName(prefix, table)] = table.topic;
  // Objects go up side by side, so one may appear before another whose name is lower.
  const bool has_stragglers =
      request.has_stragglers || (request.awaits_resolved && NamesBucket(uri));
  return std::make_unique<StorageReadback>(std::move(archive), std::move(topics), has_stragglers,
                                           request.on_unreadable);
}

}  // namespace tidemark
