#include "log/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/log.h"
#include "base/units.h"

namespace tidemark::changelog {
namespace {

constexpr std::string_view kSuffix = ".log";
// A reader finds its block by walking the heads of a segment's blocks.
constexpr size_t kSegmentBlocksMax = 1024;

std::string PathOf(const std::string& directory, uint64_t start) {
  return fmt::format("{}/{:016x}{}", directory, start, kSuffix);
}

Status SyncFile(const FileDescriptor& file, const std::string& path) {
  if (file.is_open() && fdatasync(file.get()) == 0) return {};
  const int cause = errno;
  return SystemError("cannot sync " + path, cause);
}

// Sets `end` and `last` from the blocks that are sound.
Status FindEnd(Segment& segment) {
  segment.end = segment.head.start;
  segment.last = segment.head.base;
  const auto walk = [&]() -> Status {
    TM_ASSIGN(SegmentReader reader, segment.Open());
    TM_TRY(reader.ReadNotes());
    while (true) {
      TM_ASSIGN(const BlockHead head, reader.NextBlock());
      TM_TRY(reader.ReadRecords());
      segment.end = head.end();
      segment.last = head.last;
    }
  };
  Status ended = walk();
  return IsUnsound(ended.error()) ? Status() : ended;
}

}  // namespace

Result<SegmentReader> Segment::Open() const {
  if (file != nullptr) return SegmentReader::Open(file, path);
  auto opened = std::make_shared<FileDescriptor>(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (opened->is_open()) return SegmentReader::Open(std::move(opened), path);
  if (errno == ENOENT) return Damaged(path + " is missing");
  const int cause = errno;
  return SystemError("cannot open " + path, cause);
}

Status Files::Load() {
  if (options_.directory.empty()) return {};
  std::vector<Segment> found;
  std::error_code problem;
  for (std::filesystem::directory_iterator file(options_.directory, problem), end; file != end;
       file.increment(problem)) {
    if (file->path().extension() != kSuffix) continue;
    Segment segment{.file_bytes = file->file_size(problem), .path = file->path()};
    const auto reader = segment.Open();
    if (!reader && !IsUnsound(reader.error())) return reader.error();
    if (reader && segment.path == PathOf(options_.directory, reader->head().start)) {
      segment.head = reader->head();
      found.push_back(std::move(segment));
    } else {
      LogWarning("removing {}, which is no sound segment of the change log", segment.path);
      TM_TRY(RemoveFile(segment.path));
    }
  }
  if (problem && problem != std::errc::no_such_file_or_directory)
    return SystemError("cannot list " + options_.directory, problem.value());

  std::ranges::sort(found, {}, [](const Segment& segment) { return segment.head.start; });
  const std::lock_guard lock(mutex_);
  for (size_t index = 0; index < found.size(); ++index) {
    Segment& segment = found[index];
    const SegmentHead* next = index + 1 < found.size() ? &found[index + 1].head : nullptr;
    if (next != nullptr && next->previous == segment.head.start) {
      segment.end = next->start;
      segment.last = next->base;
    } else {
      TM_TRY(FindEnd(segment));
      // The file reaches past the next segment's start, so it has records that were cut off.
      // Nothing says where those begin, so the whole segment counts as empty.
      if (next != nullptr && segment.end >= next->start) {
        segment.end = segment.head.start;
        segment.last = segment.head.base;
      }
    }
    entries_.push_back({segment, Reservation(options_.space->monitor())});
    entries_.back().space.Resize(segment.file_bytes);
  }
  if (found.empty()) return {};
  // A process that was killed may have left its last writes in the page cache alone.
  const std::string& path = found.back().path;
  TM_TRY(SyncFile(FileDescriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)), path));
  synced_ = found.back().last;
  return SyncParent(path);
}

// A segment ends between two transactions where it can, so that its successor is of use without it.
bool Files::IsTimeToRoll(const BlockHead& head, const Place& base) const {
  // An unnamed file takes a descriptor for as long as it lasts.
  const size_t bytes_max = std::clamp(options_.space->monitor().limit_bytes() / 64, 64 * kKiB,
                                      options_.directory.empty() ? 64 * kMiB : 16 * kMiB);
  const uint64_t bytes = entries_.back().segment.file_bytes;
  if (base.offset != head.offset) return bytes >= 2 * bytes_max;
  return bytes >= bytes_max || current_->blocks >= kSegmentBlocksMax ||
         MonotonicNow() - current_->begun >= options_.segment_age_max;
}

Status Files::Append(const BlockHead& head, std::string_view records, const Place& base,
                     const Notes& notes, double share) {
  if (current_ && IsTimeToRoll(head, base)) {
    TM_TRY(Sync());
    current_.reset();
  }
  if (encoded_.capacity() > 4 * kMiB) encoded_ = {};
  encoded_.Clear();
  const bool follows = !entries_.empty() && entries_.back().segment.end == head.offset;
  const SegmentHead first{head.offset, follows ? entries_.back().segment.head.start : kNoSegment,
                          base};
  if (!current_) encoder_.AppendHead(first, notes, encoded_);
  encoder_.AppendBlock(head, records, encoded_);

  if (current_) {
    Entry& entry = entries_.back();
    entry.space.Resize(entry.segment.file_bytes);
    TM_TRY(options_.space->Grow(entry.space, encoded_.size(), share, directory()));
    TM_TRY(WriteAt(*current_->file, encoded_.view(), entry.segment.file_bytes, entry.segment.path));
  } else {
    TM_TRY(BeginSegment(first, share));
  }
  ++current_->blocks;
  is_dirty_ = true;
  const std::lock_guard lock(mutex_);
  Segment& segment = entries_.back().segment;
  segment.end = head.end();
  segment.last = head.last;
  segment.file_bytes += encoded_.size();
  return {};
}

// Writes `encoded_` to a new file.
Status Files::BeginSegment(const SegmentHead& head, double share) {
  Entry entry{{head, head.start, head.base}, Reservation(options_.space->monitor())};
  Segment& segment = entry.segment;
  TM_TRY(CreateDirectories(directory(), 0700));
  TM_TRY(options_.space->Grow(entry.space, encoded_.size(), share, directory()));
  auto file = std::make_shared<FileDescriptor>();
  if (options_.directory.empty()) {
    TM_ASSIGN(*file, options_.scratch->CreateFile(segment.path));
    unlink(segment.path.c_str());
    segment.file = file;
  } else {
    segment.path = PathOf(options_.directory, head.start);
    unlink(segment.path.c_str());  // Another log may share a file of this name.
    *file =
        FileDescriptor(open(segment.path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600));
    if (const int cause = errno; !file->is_open())
      return SystemError("cannot create " + segment.path, cause);
  }
  if (Status written = WriteAt(*file, encoded_.view(), 0, segment.path); !written) {
    Remove(entry);
    return written;
  }
  current_ = {file, MonotonicNow()};
  const std::lock_guard lock(mutex_);
  entries_.push_back(std::move(entry));
  return {};
}

// A failed sync may have dropped the pages that it could not write, so no later sync counts until
// they are cut off.
Status Files::Sync() {
  if (options_.directory.empty() || !is_dirty_) return {};
  if (!sync_failure_) {
    if (const Status synced = SyncLast(); !synced) sync_failure_ = synced.error();
  }
  if (sync_failure_) return *sync_failure_;
  is_dirty_ = false;
  const std::lock_guard lock(mutex_);
  synced_ = entries_.back().segment.last;
  return {};
}

Status Files::SyncLast() {
  const std::string& path = entries_.back().segment.path;
  TM_TRY(SyncFile(*current_->file, path));
  if (current_->synced_bytes == 0) TM_TRY(SyncParent(path));
  current_->synced_bytes = entries_.back().segment.file_bytes;
  return {};
}

std::optional<Place> Files::synced() const {
  const std::lock_guard lock(mutex_);
  return synced_;
}

// The cut lasts through a crash once the next segment exists, since a segment ends where its
// successor starts.
Status Files::Cut(Place place) {
  // What was synced before a failure stays, since it may be the only copy.
  if (!Sync()) {
    place = std::ranges::min(place, synced_.value_or(Place()), {}, &Place::offset);
    const std::string& path = entries_.back().segment.path;
    if (ftruncate(current_->file->get(), static_cast<off_t>(current_->synced_bytes)) != 0) {
      const int cause = errno;
      return SystemError("cannot truncate " + path, cause);
    }
  }
  current_.reset();
  is_dirty_ = false;
  sync_failure_.reset();
  std::string removed;
  std::unique_lock lock(mutex_);
  for (; !entries_.empty() && entries_.back().segment.head.start >= place.offset;
       entries_.pop_back()) {
    Remove(entries_.back());
    removed = entries_.back().segment.path;
  }
  synced_.reset();
  if (!entries_.empty()) {
    Segment& segment = entries_.back().segment;
    if (segment.end > place.offset)
      std::tie(segment.end, segment.last) = std::pair(place.offset, place);
    synced_ = segment.last;
  }
  lock.unlock();
  const bool has_directory = access(options_.directory.c_str(), F_OK) == 0;
  return removed.empty() || !has_directory ? Status() : SyncParent(removed);
}

void Files::RemoveOldest() {
  Remove(entries_.front());
  const std::lock_guard lock(mutex_);
  entries_.pop_front();
  if (!entries_.empty()) return;
  current_.reset();
  is_dirty_ = false;
  sync_failure_.reset();
  synced_.reset();
}

void Files::Remove(const Entry& entry) const {
  if (!options_.directory.empty()) unlink(entry.segment.path.c_str());
}

Status Files::LinkInto(const std::string& directory, uint64_t position) {
  TM_TRY(Sync());
  current_.reset();
  std::string path;
  for (const Entry& entry : entries_) {
    if (path.empty() && !entry.segment.IsNeededFrom(position)) continue;
    if (path.empty()) TM_TRY(CreateDirectories(directory, 0700));
    path = PathOf(directory, entry.segment.head.start);
    if (link(entry.segment.path.c_str(), path.c_str()) == 0 || errno == ENOENT) continue;
    const int cause = errno;
    return SystemError("cannot create " + path, cause);
  }
  return path.empty() ? Status() : SyncParent(path);
}

std::vector<Segment> Files::List() const {
  const std::lock_guard lock(mutex_);
  std::vector<Segment> segments;
  segments.reserve(entries_.size());
  for (const Entry& entry : entries_) segments.push_back(entry.segment);
  return segments;
}

std::optional<Segment> Files::Oldest() const {
  const std::lock_guard lock(mutex_);
  return entries_.empty() ? std::nullopt : std::optional(entries_.front().segment);
}

std::optional<Segment> Files::Containing(uint64_t offset) const {
  const std::lock_guard lock(mutex_);
  const auto after = std::ranges::upper_bound(
      entries_, offset, {}, [](const Entry& entry) { return entry.segment.head.start; });
  if (after == entries_.begin() || offset >= std::prev(after)->segment.end) return std::nullopt;
  return std::prev(after)->segment;
}

uint64_t Files::BytesFrom(uint64_t position) const {
  const std::lock_guard lock(mutex_);
  uint64_t bytes = 0;
  for (auto entry = entries_.rbegin();
       entry != entries_.rend() && entry->segment.IsNeededFrom(position); ++entry) {
    bytes += entry->segment.file_bytes;
  }
  return bytes;
}

size_t Files::count() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

}  // namespace tidemark::changelog
