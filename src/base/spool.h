#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/file.h"
#include "base/monitor.h"

namespace tidemark {

// The directory where a process keeps data that does not fit in memory. No file there is needed
// after the attempt that wrote it, though a feed's cache spares the next attempt some work.
class SpillDirectory {
 public:
  // Uses a directory inside `state`, which the caller has locked, and removes the spill files that
  // a crash has left.
  static SpillDirectory InState(const std::string& state);
  // Uses TMPDIR or /var/tmp. Spools unlink their files there at once, so a crash leaves none.
  static SpillDirectory Temporary();

  const std::string& path() const { return path_; }
  bool is_shared() const { return is_shared_; }
  // Whether, after `bytes` more, a tenth of the file system or 1GB would still be free for others.
  bool HasSpareRoom(size_t bytes) const;
  // Creates a spill file, and sets `path` to its path. The caller unlinks the file.
  Result<FileDescriptor> CreateFile(std::string& path) const;

  // The path of a feed's cache: what the feed keeps between its runs, and could make again. If
  // is_shared(), the result is only the start of a path, for mkdtemp.
  std::string CacheOf(std::string_view feed_id) const;
  // Removes the caches of a feed and of its shards.
  void RemoveCaches(std::string_view feed_id) const;

 private:
  SpillDirectory(std::string path, bool is_shared)
      : path_(std::move(path)), is_shared_(is_shared) {}

  std::string path_;
  bool is_shared_;
};

// The budgets and the directory that a Spool may use. All three must outlive the spool.
struct SpillSpace {
  Monitor* memory = nullptr;
  Monitor* disk = nullptr;
  const SpillDirectory* directory = nullptr;
};

// An append-only buffer that can outgrow memory, and can be read at any offset. The bytes stay in
// memory while the monitor allows, and then go to a file, in blocks with checksums. The destructor
// removes the file. For one thread at a time.
class Spool {
 public:
  static constexpr size_t kBlockBytes = 16 * kKiB;

  explicit Spool(const SpillSpace& space)
      : space_(space), memory_(*space.memory), disk_(*space.disk) {}
  Spool(const Spool&) = delete;
  ~Spool() { RemoveFile(); }

  // After an error the bytes are appended all the same, in memory, and Settle can be tried again.
  Status Append(std::string_view bytes);
  // The bytes still in memory, for a caller that appends in place. Call Settle afterwards, which
  // charges the new bytes to the budget or writes them to the file.
  Bytes& tail() { return tail_; }
  Status Settle() { return tail_.size() <= memory_.bytes() ? Status() : MakeRoom(); }
  // Pads the bytes to a whole block and writes them all to the file. Nothing may be appended
  // afterwards.
  Status Seal();

  uint64_t size() const { return written_ + tail_.size(); }
  // Discards all the bytes. Destroy every Reader first.
  void Clear();

  // Reads a spool's bytes at any offset, and caches one block of the file. The spool must outlive
  // the reader. A damaged block gives an error.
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
    // Returns the bytes from `offset` to the end of the block that holds `offset`.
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
  uint64_t written_ = 0;  // The bytes in the file, always whole blocks.
  Bytes tail_;
};

}  // namespace tidemark
