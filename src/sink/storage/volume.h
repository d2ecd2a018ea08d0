#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/error.h"

namespace tidemark {

// A file that is being written, and has no name yet. It appears whole, or not at all. For one
// thread.
class Draft {
 public:
  virtual ~Draft() = default;

  // Appends `data`. Returns false once the draft has no room for more, and should be published.
  virtual Result<bool> Write(std::string_view data) = 0;
  // Says that no more will be written, so the work that Publish would wait for may start now.
  virtual void Finish() {}
  // Makes the file appear as `name`, which is relative to the volume. Returns false if a file has
  // that name already, and leaves that file as it is.
  virtual Result<bool> Publish(const std::string& name, const std::stop_token& stop) = 0;
};

// The place where a storage sink's files go: a directory or a bucket. For one thread. A volume must
// outlive its drafts.
class Volume {
 public:
  virtual ~Volume() = default;

  // A URI without secrets.
  virtual std::string Name() const = 0;
  // A name without secrets that no other volume has, on any machine.
  virtual std::string UniqueName() const { return Name(); }
  // Keeps other feeds out while the volume lives, if the storage has locks. Call it after Start.
  virtual Status Lock(const std::string& /*feed_id*/) { return {}; }
  // Checks that files can be written.
  virtual Status Start(const std::string& feed_id, const std::stop_token& stop) = 0;
  virtual Result<std::unique_ptr<Draft>> NewDraft() = 0;
  // Whether a draft's Publish may be called again after a passing fault.
  virtual bool can_repeat_publish() const { return false; }
  // How many finished drafts may wait to be published together.
  virtual size_t files_at_once() const { return 1; }
  // How many threads may publish those at once, in any order.
  virtual size_t publishers() const { return 1; }
  // Makes durable what was published.
  virtual Status Sync() { return {}; }
};

}  // namespace tidemark
