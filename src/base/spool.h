#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/file.h"
#include "base/monitor.h"

namespace tidemark {

// Where a process keeps what does not fit in memory. Nothing there outlives its owner's attempt.
class SpillDirectory {
 public:
  // Below a state directory that the caller has locked. Removes what a crash has left.
  static SpillDirectory InState(const std::string& state);
  // In TMPDIR or /var/tmp. Its files have no names, so a crash leaves none.
  static SpillDirectory Temporary();

  const std::string& path() const { return path_; }
  bool is_shared() const { return is_shared_; }
  // Whether `bytes` leave the file system a tenth of its size, or 1GB, for others.
  bool HasSpareRoom(size_t bytes) const;
  // Sets `path` to the new file's. The caller unlinks it.
  Result<FileDescriptor> CreateFile(std::string& path) const;

 private:
  SpillDirectory(std::string path, bool is_shared)
      : path_(std::move(path)), is_shared_(is_shared) {}

  std::string path_;
  bool is_shared_;
};

// What a spool may use. All three outlive it.
struct SpillSpace {
  Monitor* memory = nullptr;
  Monitor* disk = nullptr;
  const SpillDirectory* directory = nullptr;
};

// Bytes that are appended, and read from anywhere. They stay in memory while the monitor allows,
// and then go to a file, in blocks with checksums. For one thread at a time.
class Spool {
 public:
  static constexpr size_t kBlockBytes = 16 * kKiB;

  explicit Spool(const SpillSpace& space)
      : space_(space), memory_(*space.memory), disk_(*space.disk) {}
  Spool(const Spool&) = delete;
  ~Spool() { RemoveFile(); }

  // After an error the bytes are appended all the same, in memory, and Settle can be tried again.
  Status Append(std::string_view bytes);
  // For appending in place. Settle follows.
  Bytes& tail() { return tail_; }
  Status Settle() { return tail_.size() <= memory_.bytes() ? Status() : MakeRoom(); }
  // Pads the bytes to a whole block and writes them all. No more may follow.
  Status Seal();

  uint64_t size() const { return written_ + tail_.size(); }
  // Readers end before it.
  void Clear();

  class Reader {
   public:
    explicit Reader(const Spool& spool) : spool_(spool) {}

    // The bytes are valid until the next call, and while the spool is unchanged.
    Result<std::string_view> Read(uint64_t offset, size_t size) {
      if (offset >= spool_.written_)
        return spool_.tail_.view().substr(offset - spool_.written_, size);
      return ReadFile(offset, size);
    }
    Status AppendTo(Bytes& out, uint64_t offset, size_t size);

   private:
    Result<std::string_view> ReadFile(uint64_t offset, size_t size);
    // From `offset` to the end of its block.
    Result<std::string_view> BlockFrom(uint64_t offset);

    const Spool& spool_;
    Bytes block_;
    uint64_t block_number_ = UINT64_MAX;
    Bytes joined_;
  };

 private:
  Status MakeRoom();
  Status WriteBlocks();
  Status CreateFile();
  void RemoveFile();
  Error OverBudget(size_t bytes) const;

  const SpillSpace space_;
  Reservation memory_;
  Reservation disk_;
  std::string path_;
  FileDescriptor file_;
  uint64_t written_ = 0;  // Whole blocks.
  Bytes tail_;
};

}  // namespace tidemark
