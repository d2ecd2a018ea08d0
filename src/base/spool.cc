#include "base/spool.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/checksum.h"
#include "base/text.h"

namespace tidemark {
namespace {

using Checksum = uint32_t;

constexpr size_t kStoredBlockBytes = Spool::kBlockBytes + sizeof(Checksum);
constexpr size_t kStepBytes = 4 * Spool::kBlockBytes;  // Reservations and writes go in such steps.
constexpr size_t kKeptBytesMax = kMiB;

// The checksum includes the block's number, so that a block in the wrong place fails the check.
Checksum ChecksumOf(uint64_t number, const char* block) {
  return Crc32({block, Spool::kBlockBytes}, static_cast<Checksum>(number));
}

size_t NextStep(size_t bytes) { return (bytes / kStepBytes + 1) * kStepBytes; }

}  // namespace

SpillDirectory SpillDirectory::InState(const std::string& state) {
  SpillDirectory directory(state + "/spill", false);
  std::error_code ignored;  // A file that cannot be removed is never read.
  for (std::filesystem::directory_iterator entry(directory.path_, ignored), end; entry != end;
       entry.increment(ignored)) {
    if (entry->path().extension() == ".spill") unlink(entry->path().c_str());
  }
  return directory;
}

SpillDirectory SpillDirectory::Temporary() {
  const char* given = secure_getenv("TMPDIR");
  return {given != nullptr && *given != '\0' ? given : "/var/tmp", true};
}

std::string SpillDirectory::CacheOf(std::string_view feed_id) const {
  return fmt::format("{}/tidemark-cache-{}", path_, feed_id);
}

void SpillDirectory::RemoveCaches(std::string_view feed_id) const {
  if (feed_id.empty()) return;
  const std::string start = std::filesystem::path(CacheOf(feed_id)).filename();
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry(path_, ignored), end; entry != end;
       entry.increment(ignored)) {
    if (entry->path().filename().native().starts_with(start))
      std::filesystem::remove_all(entry->path(), ignored);
  }
}

bool SpillDirectory::HasSpareRoom(size_t bytes) const {
  struct statvfs info{};
  if (statvfs(path_.c_str(), &info) != 0) return true;  // The first write will report the problem.
  const size_t spare = std::min<size_t>(info.f_blocks * info.f_frsize / 10, 1024 * kMiB);
  return info.f_bavail * info.f_frsize >= bytes + spare;
}

Result<FileDescriptor> SpillDirectory::CreateFile(std::string& path) const {
  if (!is_shared_) mkdir(path_.c_str(), 0700);
  path = fmt::format("{}/tidemark-{}.spill", path_, RandomHex(16));
  FileDescriptor file(open(path.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
  if (file.is_open()) return file;
  const int cause = errno;
  return SystemError("cannot create a spill file in " + path_, cause);
}

Status Spool::Append(std::string_view bytes) {
  // Append a large value in pieces, so that it is not held in memory twice.
  for (; bytes.size() > kKeptBytesMax; bytes.remove_prefix(kStepBytes)) {
    if (!Settle()) break;
    tail_.Append(bytes.substr(0, kStepBytes));
  }
  tail_.Append(bytes);
  return Settle();
}

Status Spool::Seal() {
  const size_t padding = (kBlockBytes - tail_.size() % kBlockBytes) % kBlockBytes;
  std::fill_n(tail_.Room(padding), padding, '\0');
  tail_.Advance(padding);
  TM_TRY(WriteBlocks());
  tail_ = {};
  memory_.Resize(0);
  return {};
}

void Spool::Clear() {
  if (file_.is_open() || tail_.capacity() > kKeptBytesMax) {
    RemoveFile();
    tail_ = {};
    memory_.Resize(0);
  }
  tail_.Clear();
}

Status Spool::MakeRoom() {
  if (!file_.is_open() && memory_.TryResize(NextStep(tail_.size()))) return {};
  Status written = tail_.size() < kStepBytes ? Status() : WriteBlocks();
  // After a failed write, reserve one byte too few, so that the next Settle tries the write again.
  memory_.Resize(written ? kStepBytes : tail_.size() - 1);
  return written;
}

Status Spool::WriteBlocks() {
  if (!file_.is_open()) TM_TRY(CreateFile());
  std::string_view rest = tail_.view();
  Bytes stored;
  const auto write = [&]() -> Status {
    const uint64_t first = written_ / kBlockBytes;
    const size_t count = std::min(rest.size(), kStepBytes) / kBlockBytes;
    const size_t file_bytes = (first + count) * kStoredBlockBytes;
    if (!disk_.TryResize(file_bytes)) return OverBudget(file_bytes - disk_.bytes());
    stored.Clear();
    for (size_t index = 0; index < count; ++index) {
      const std::string_view block = rest.substr(index * kBlockBytes, kBlockBytes);
      const Checksum checksum = ChecksumOf(first + index, block.data());
      stored.Append(block);
      stored.Append({reinterpret_cast<const char*>(&checksum), sizeof checksum});
    }
    TM_TRY(WriteAt(file_, stored.view(), first * kStoredBlockBytes, path_));
    written_ += count * kBlockBytes;
    rest.remove_prefix(count * kBlockBytes);
    return {};
  };
  Status status;
  while (status && rest.size() >= kBlockBytes) status = write();
  if (rest.size() < tail_.size()) {
    Bytes kept;
    kept.Room(std::max(rest.size(), 2 * kStepBytes));
    kept.Append(rest);
    tail_ = std::move(kept);
  }
  return status;
}

Status Spool::CreateFile() {
  TM_ASSIGN(file_, space_.directory->CreateFile(path_));
  if (space_.directory->is_shared()) unlink(path_.c_str());
  return {};
}

void Spool::RemoveFile() {
  if (file_.is_open() && !space_.directory->is_shared()) unlink(path_.c_str());
  file_ = FileDescriptor();
  written_ = 0;
  disk_.Resize(0);
}

Error Spool::OverBudget(size_t bytes) const {
  const Monitor& disk = *space_.disk;
  if (disk.used_bytes() + bytes > disk.limit_bytes()) {
    return {fmt::format("it needs more than the {} of disk that --max-disk allows it",
                        FormatBytes(disk.limit_bytes())),
            "raise --max-disk, and resume or start again; nothing is lost"};
  }
  return {"buffers and other transactions have taken the rest of --max-disk",
          "raise --max-disk, or mend the sinks that are down", Retry::kWithBackoff,
          ErrorKind::kDiskFull};
}

Result<std::string_view> Spool::Reader::ReadFile(uint64_t offset, size_t size) {
  TM_ASSIGN(const std::string_view block, BlockFrom(offset));
  if (size <= block.size()) return block.substr(0, size);
  joined_.Clear();
  TM_TRY(AppendTo(joined_, offset, size));
  return joined_.view();
}

Status Spool::Reader::AppendTo(Bytes& out, uint64_t offset, size_t size) {
  TM_CHECK(offset + size <= spool_.size());
  out.Room(size);
  for (const uint64_t end = offset + size; offset < end;) {
    TM_ASSIGN(std::string_view piece, BlockFrom(offset));
    piece = piece.substr(0, end - offset);
    out.Append(piece);
    offset += piece.size();
  }
  return {};
}

Result<std::string_view> Spool::Reader::BlockFrom(uint64_t offset) {
  if (offset >= spool_.written_) return spool_.tail_.view().substr(offset - spool_.written_);
  char* block = block_.Room(kStoredBlockBytes);
  if (const uint64_t number = offset / kBlockBytes; number != block_number_) {
    block_number_ = UINT64_MAX;
    const ssize_t count = pread(spool_.file_.get(), block, kStoredBlockBytes,
                                static_cast<off_t>(number * kStoredBlockBytes));
    const Checksum checksum = ChecksumOf(number, block);
    if (count != kStoredBlockBytes ||
        std::memcmp(block + kBlockBytes, &checksum, sizeof checksum) != 0) {
      return Error{fmt::format("the spill file {} is damaged at block {}", spool_.path_, number),
                   "check that disk; the feed reads its source again, so nothing is lost",
                   Retry::kWithBackoff};
    }
    block_number_ = number;
  }
  return std::string_view(block, kBlockBytes).substr(offset % kBlockBytes);
}

}  // namespace tidemark
