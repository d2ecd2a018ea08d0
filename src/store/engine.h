#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "store/format.h"

// All that the store asks of RocksDB.
namespace tidemark::store {

class Engine;

// Collects changes to the store, and writes them atomically. The engine must outlive the batch. For
// one thread.
class Batch {
 public:
  explicit Batch(Engine& engine);
  ~Batch();

  void Put(const Version& version);
  void Delete(std::string_view family_key, Timestamp timestamp);
  void DeleteSpan(const Span& span);
  void PutMeta(std::string_view key, std::string_view value);
  void DeleteMeta(std::string_view key);
  void DeleteMetaSpan(const Span& span);
  size_t size_bytes() const;

  // Writes the changes and empties the batch. Without `sync`, they become durable with the next
  // synced write.
  Status Write(bool sync);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// Reads the versions in one span, in key order, as they were when the cursor was made. The engine
// must outlive the cursor. For one thread.
class Cursor {
 public:
  // With `only`, the cursor skips every file that holds no version in that window.
  Cursor(Engine& engine, const Span& span, std::optional<Window> only = {});
  ~Cursor();

  bool valid() const { return valid_; }
  // Valid until the cursor moves.
  const Version& operator*() const { return version_; }
  const Version* operator->() const { return &version_; }
  // The error that made the cursor invalid. Success if the cursor only reached the span's end.
  Status status() const;

  void Seek(std::string_view key);
  void Next();
  // Moves to this family's newest version at or below `timestamp`, or else past the family.
  void SkipTo(Timestamp timestamp);
  void SkipFamily() { SkipTo({}); }

 private:
  void Load();

  struct Parts;
  std::unique_ptr<Parts> parts_;
  bool valid_ = false;
  Version version_;
};

// Owns the RocksDB database that holds the store's rows and metadata. Batch writes to it, and
// Cursor reads its rows. For any number of threads.
class Engine {
 public:
  // Opens the store at `path`, or creates one there. Refuses a store in a newer format.
  static Result<std::unique_ptr<Engine>> Open(const std::string& path);
  ~Engine();

  // The entries that start with `prefix`, by the rest of their keys.
  Result<std::map<std::string, std::string>> ReadMeta(std::string_view prefix);
  Status WriteMeta(std::string_view key, std::string_view value, bool sync);

  // Lets compactions drop each family's versions that are older than its newest version at or below
  // `threshold`. The threshold must be durable already.
  void SetGcThreshold(Timestamp threshold);
  size_t ApproximateBytes(const Span& span);

  // These two are for tests.
  Status Flush();
  Status Compact();

 private:
  friend class Batch;
  friend class Cursor;
  struct Parts;

  Engine();
  std::unique_ptr<Parts> parts_;
};

}  // namespace tidemark::store
