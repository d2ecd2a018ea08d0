#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/error.h"
#include "base/file.h"
#include "log/format.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

// A segment is one file of a log: a head, a block with the notes that stand at its start, and then
// the log's blocks. Each part has a checksum, and blocks are compressed with zstd.
namespace tidemark::changelog {

inline constexpr uint32_t kSegmentVersion = 1;
inline constexpr uint64_t kNoSegment = UINT64_MAX;

struct SegmentHead {
  uint64_t start = 0;              // The offset of its first block.
  uint64_t previous = kNoSegment;  // The start of the segment that this one continues.
  Place base;                      // The last transaction's end at or before `start`.
};

// The error for a log that cannot give what was written to it.
Error Damaged(std::string_view what);
// Whether the bytes themselves are wrong. A read that the system has failed may yet succeed, and
// has a remedy.
inline bool IsUnsound(const Error& error) {
  return error.kind == ErrorKind::kLogLost && error.remedy.empty();
}

// Makes the bytes of segments. For one thread at a time.
class SegmentEncoder {
 public:
  SegmentEncoder();

  // Both append to `out`.
  void AppendHead(const SegmentHead& head, const Notes& notes, Bytes& out);
  void AppendBlock(const BlockHead& head, std::string_view records, Bytes& out);

 private:
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> context_;
};

// Reads a segment's blocks in their order. For one thread at a time.
class SegmentReader {
 public:
  // Reads the head. A newer format is the only error that is permanent. `name` is for errors.
  static Result<SegmentReader> Open(std::shared_ptr<const FileDescriptor> file, std::string name);

  const SegmentHead& head() const { return head_; }
  Result<Notes> ReadNotes();

  // Goes on to the next block. Fails at the end of the file too.
  Result<BlockHead> NextBlock();
  // The records of that block. They are valid until the next call.
  Result<std::string_view> ReadRecords() { return Read(block_); }

 private:
  struct Stored {
    BlockHead head;
    uint64_t at = 0;  // Where its compressed records are in the file.
    uint64_t bytes = 0;
    uint32_t checksum = 0;
  };

  SegmentReader(std::shared_ptr<const FileDescriptor> file, std::string name);
  Result<std::string_view> ReadAt(uint64_t at, size_t size);
  Result<Stored> ReadHead(uint64_t at);
  Result<std::string_view> Read(const Stored& block);

  std::shared_ptr<const FileDescriptor> file_;
  std::string name_;
  SegmentHead head_;
  Stored notes_;
  Stored block_;
  uint64_t next_offset_ = 0;
  Bytes stored_;
  Bytes records_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
};

}  // namespace tidemark::changelog
