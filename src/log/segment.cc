#include "log/segment.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include <cerrno>
#include <cstring>
#include <new>

#include "base/checksum.h"

namespace tidemark::changelog {
namespace {

// Every version of the format starts with the magic, the version and their checksum.
constexpr std::string_view kMagic = "tidemark-log";
constexpr size_t kChecksumBytes = 4;
constexpr size_t kVersionBytes = kMagic.size() + 4 + kChecksumBytes;
constexpr size_t kPlaceBytes = 8 + kMarkBytes;
constexpr size_t kSegmentHeadBytes = 16 + kPlaceBytes + kChecksumBytes;
constexpr size_t kBlockHeadBytes = 16 + 32 + 1 + kPlaceBytes + 12 + kChecksumBytes;
// The capture shares its cores with the feeds, so speed counts for more than size.
constexpr int kCompressionLevel = -1;
// No zstd frame expands further: four bytes can stand for 128 KiB.
constexpr uint64_t kExpansionMax = 32 * 1024;

void AppendPlace(const Place& place, std::string& out) {
  AppendBigEndian(place.offset, out);
  out.append(kMarkBytes, '\0');
  WriteMark(place.mark, &out[out.size() - kMarkBytes]);
}

Place ReadPlace(WireReader& in) { return {in.Read<uint64_t>(), ReadMark(in)}; }

std::string WithChecksum(std::string fields) {
  AppendBigEndian(Crc32(fields), fields);
  return fields;
}

bool HasChecksum(std::string_view bytes) {
  const size_t size = bytes.size() - kChecksumBytes;
  return WireReader(bytes.substr(size)).Read<uint32_t>() == Crc32(bytes.substr(0, size));
}

}  // namespace

Error Damaged(std::string_view what) {
  return {fmt::format("the change log is damaged: {}", what), "", Retry::kWithBackoff,
          ErrorKind::kLogLost};
}

SegmentEncoder::SegmentEncoder() : context_(nullptr, ZSTD_freeCCtx) {}

void SegmentEncoder::AppendHead(const SegmentHead& head, const Notes& notes, Bytes& out) {
  std::string version(kMagic);
  AppendBigEndian(kSegmentVersion, version);
  out.Append(WithChecksum(std::move(version)));
  std::string fields;
  AppendBigEndian(head.start, fields);
  AppendBigEndian(head.previous, fields);
  AppendPlace(head.base, fields);
  out.Append(WithChecksum(std::move(fields)));
  const std::string records = RecordsOf(notes);
  AppendBlock({.size = records.size()}, records, out);
}

void SegmentEncoder::AppendBlock(const BlockHead& head, std::string_view records, Bytes& out) {
  if (context_ == nullptr) context_.reset(ZSTD_createCCtx());
  if (context_ == nullptr) throw std::bad_alloc();
  const size_t bound = ZSTD_compressBound(records.size());
  char* const room = out.Room(kBlockHeadBytes + bound);
  const size_t size = ZSTD_compressCCtx(context_.get(), room + kBlockHeadBytes, bound,
                                        records.data(), records.size(), kCompressionLevel);
  if (ZSTD_isError(size) != 0) throw std::bad_alloc();

  std::string fields;
  AppendBigEndian(head.offset, fields);
  AppendBigEndian(head.size, fields);
  for (const uint64_t word : head.tables.words()) AppendBigEndian(word, fields);
  fields += static_cast<char>(head.has_notes);
  AppendPlace(head.last, fields);
  AppendBigEndian(uint64_t{size}, fields);
  AppendBigEndian(Crc32({room + kBlockHeadBytes, size}), fields);
  std::memcpy(room, WithChecksum(std::move(fields)).data(), kBlockHeadBytes);
  out.Advance(kBlockHeadBytes + size);
}

SegmentReader::SegmentReader(std::shared_ptr<const FileDescriptor> file, std::string name)
    : file_(std::move(file)), name_(std::move(name)), context_(nullptr, ZSTD_freeDCtx) {}

Result<SegmentReader> SegmentReader::Open(std::shared_ptr<const FileDescriptor> file,
                                          std::string name) {
  SegmentReader reader(std::move(file), std::move(name));
  TM_ASSIGN(const std::string_view start, reader.ReadAt(0, kVersionBytes));
  if (!start.starts_with(kMagic) || !HasChecksum(start))
    return Damaged(reader.name_ + " is no segment");
  if (const auto version = WireReader(start.substr(kMagic.size())).Read<uint32_t>();
      version > kSegmentVersion) {
    return Error{fmt::format("{} has format {}, and this Tidemark reads up to {}", reader.name_,
                             version, kSegmentVersion),
                 "use the newer Tidemark that wrote it", Retry::kNever};
  }
  TM_ASSIGN(const std::string_view fields, reader.ReadAt(kVersionBytes, kSegmentHeadBytes));
  WireReader in(fields);
  reader.head_ = {in.Read<uint64_t>(), in.Read<uint64_t>(), ReadPlace(in)};
  if (!HasChecksum(fields) || reader.head_.base.offset > reader.head_.start)
    return Damaged(reader.name_ + " has a bad head");
  TM_ASSIGN(reader.notes_, reader.ReadHead(kVersionBytes + kSegmentHeadBytes));
  reader.block_ = reader.notes_;
  reader.next_offset_ = reader.head_.start;
  return reader;
}

Result<Notes> SegmentReader::ReadNotes() {
  TM_ASSIGN(const std::string_view records, Read(notes_));
  Notes notes;
  if (!ApplyNotes(records, notes)) return Damaged(name_ + " has a bad note");
  return notes;
}

Result<BlockHead> SegmentReader::NextBlock() {
  TM_ASSIGN(const Stored next, ReadHead(block_.at + block_.bytes));
  const BlockHead& head = next.head;
  if (head.offset != next_offset_ || head.end() <= head.offset || head.last.offset > head.end())
    return Damaged(name_ + " has a block out of its place");
  next_offset_ = head.end();
  block_ = next;
  return head;
}

Result<std::string_view> SegmentReader::ReadAt(uint64_t at, size_t size) {
  stored_.Clear();
  for (char* const room = stored_.Room(size); stored_.size() < size;) {
    const ssize_t count = pread(file_->get(), room + stored_.size(), size - stored_.size(),
                                static_cast<off_t>(at + stored_.size()));
    if (count == 0) return Damaged(name_ + " ends early");
    if (count < 0 && errno != EINTR) {
      Error error = Damaged(SystemError(name_, errno).cause);
      error.remedy = "mend the disk, or remove the file and lose what only it has";
      return error;
    }
    if (count > 0) stored_.Advance(count);
  }
  return stored_.view();
}

Result<SegmentReader::Stored> SegmentReader::ReadHead(uint64_t at) {
  TM_ASSIGN(const std::string_view fields, ReadAt(at, kBlockHeadBytes));
  WireReader in(fields);
  const auto word = [&in] { return in.Read<uint64_t>(); };
  const Stored block{{word(), word(), TableFilter({word(), word(), word(), word()}),
                      in.Read<uint8_t>() != 0, ReadPlace(in)},
                     at + kBlockHeadBytes,
                     word(),
                     in.Read<uint32_t>()};
  if (!HasChecksum(fields) || block.bytes > UINT32_MAX || block.head.size > UINT32_MAX ||
      block.head.size > block.bytes * kExpansionMax) {
    return Damaged(name_ + " has a block with a bad head");
  }
  return block;
}

Result<std::string_view> SegmentReader::Read(const Stored& block) {
  struct stat file{};
  if (fstat(file_->get(), &file) != 0 || std::cmp_less(file.st_size, block.at + block.bytes))
    return Damaged(name_ + " ends early");
  TM_ASSIGN(const std::string_view stored, ReadAt(block.at, block.bytes));
  if (Crc32(stored) != block.checksum) return Damaged(name_ + " has a block with a bad checksum");
  if (context_ == nullptr) context_.reset(ZSTD_createDCtx());
  if (context_ == nullptr) throw std::bad_alloc();
  char* const room = records_.Room(block.head.size);
  const size_t size =
      ZSTD_decompressDCtx(context_.get(), room, block.head.size, stored.data(), stored.size());
  if (size != block.head.size) return Damaged(name_ + " has a block that cannot be decompressed");
  return std::string_view(room, size);
}

}  // namespace tidemark::changelog
