#include "sink/storage/record_spill.h"

#include <unistd.h>
#include "base/checksum.h"

namespace tidemark {
namespace {

constexpr size_t kSpillBytesMax = 1024 * kMiB;
constexpr size_t kGatherBytes = 256 * kKiB;

}  // namespace

std::optional<std::vector<RecordSpill::Place>> RecordSpill::Put(std::span<const Run> runs) {
  const size_t start = disk_.bytes();
  size_t end = start;
  for (const Run& run : runs) end += run.records.size();
  if (end > kSpillBytesMax || !directory_.HasSpareRoom(end - start) || !disk_.TryResize(end)) {
    return std::nullopt;
  }
  if (!file_.is_open()) {
    auto file = directory_.CreateFile(path_);
    if (!file) return std::nullopt;
    file_ = *std::move(file);
    unlink(path_.c_str());
  }
  std::vector<Place> places;
  Bytes gathered;
  uint64_t offset = start;
  for (const Run& run : runs) {
    places.push_back({offset, static_cast<uint32_t>(run.records.size()),
                      static_cast<uint32_t>(run.count), Crc32(run.records)});
    gathered.Append(run.records);
    offset += run.records.size();
    if (gathered.size() < kGatherBytes && offset < end) continue;
    if (!WriteAt(file_, gathered.view(), offset - gathered.size(), path_)) return std::nullopt;
    gathered.Clear();
  }
  places_ += places.size();
  return places;
}

Status RecordSpill::Take(const Place& place, Bytes& out) {
  char* room = out.Room(place.size);
  if (pread(file_.get(), room, place.size, static_cast<off_t>(place.offset)) != place.size ||
      Crc32({room, place.size}) != place.checksum) {
    return Error{"the spill file " + path_ + " is damaged",
                 "check that disk; the feed reads its source again, so nothing is lost",
                 Retry::kWithBackoff};
  }
  out.Advance(place.size);
  --places_;
  return {};
}

void RecordSpill::Clear() {
  file_ = FileDescriptor();
  disk_.Resize(0);
  places_ = 0;
}

}  // namespace tidemark
