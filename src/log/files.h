#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/spool.h"
#include "log/segment.h"
#include "log/space.h"

namespace tidemark::changelog {

// What is known of a segment without reading it. This is the log's index, by position and by time.
struct Segment {
  SegmentHead head;
  uint64_t end = 0;  // The file may go on past this offset, with records that were cut off.
  Place last;        // The last transaction's end at or before `end`.
  uint64_t file_bytes = 0;
  std::string path;
  std::shared_ptr<const FileDescriptor> file;  // Set only for a file that has lost its name.

  Result<SegmentReader> Open() const;
  // Whether a reader that starts at the source's `position` needs the segment.
  bool IsNeededFrom(uint64_t position) const {
    return position < last.mark.position || (position == last.mark.position && last.offset < end);
  }
};

struct FileOptions {
  // Empty for a log that ends with its process. Its files are in `scratch`, and have no names.
  std::string directory;
  const SpillDirectory* scratch = nullptr;
  Space* space = nullptr;
  Duration segment_age_max = Duration::max();
};

// The segment files of one log. A file is written once, from its start, and never changed again. So
// two logs can share one. One thread at a time changes the files, and any thread may look at them.
class Files {
 public:
  explicit Files(FileOptions options) : options_(std::move(options)) {}

  // Finds the segments, and how far each is sound. Fails only for a newer format, or if the
  // directory cannot be used.
  Status Load();

  // Writes the block that follows the last. A new segment gets `base` and `notes`, which are those
  // at the block's start. `share` is as for Space::Grow. After an error, the call may be repeated.
  Status Append(const BlockHead& head, std::string_view records, const Place& base,
                const Notes& notes, double share);
  Status Sync();
  // The last transaction's end that a crash of the machine would leave.
  std::optional<Place> synced() const;

  // Removes all after `place`. The next block starts a segment.
  Status Cut(Place place);
  void RemoveOldest();
  // Makes hard links in `directory` to the segments that a reader needs from `position` on.
  Status LinkInto(const std::string& directory, uint64_t position);

  std::vector<Segment> List() const;
  std::optional<Segment> Oldest() const;
  std::optional<Segment> Containing(uint64_t offset) const;
  size_t count() const;
  // The size of the files that a reader needs that starts at `position`.
  uint64_t BytesFrom(uint64_t position) const;

 private:
  struct Entry {
    Segment segment;
    Reservation space;
  };
  // The segment that is being written, which is the last.
  struct Current {
    std::shared_ptr<const FileDescriptor> file;
    Instant begun;
    size_t blocks = 0;
    uint64_t synced_bytes = 0;
  };

  bool IsTimeToRoll(const BlockHead& head, const Place& base) const;
  Status BeginSegment(const SegmentHead& head, double share);
  Status SyncLast();
  void Remove(const Entry& entry) const;
  const std::string& directory() const {
    return options_.directory.empty() ? options_.scratch->path() : options_.directory;
  }

  const FileOptions options_;
  SegmentEncoder encoder_;
  Bytes encoded_;
  std::optional<Current> current_;
  bool is_dirty_ = false;
  std::optional<Error> sync_failure_;

  mutable std::mutex mutex_;  // Held to change the next two, and by other threads to read them.
  std::deque<Entry> entries_;
  std::optional<Place> synced_;
};

}  // namespace tidemark::changelog
