#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/error.h"

namespace tidemark {

// A file that has no name yet. It appears whole, or not at all.
class Draft {
 public:
  virtual ~Draft() = default;

  // False once it has no room for more, and should be published.
  virtual Result<bool> Write(std::string_view data) = 0;
  // No more is written. What Publish would wait for may start now.
  virtual void Finish() {}
  // `name` is relative to the volume. False if a file is there already, which is kept as it is.
  virtual Result<bool> Publish(const std::string& name, const std::stop_token& stop) = 0;
};

// Where a storage sink's files go. It outlives its drafts.
class Volume {
 public:
  virtual ~Volume() = default;

  // A URI without secrets.
  virtual std::string Name() const = 0;
  // The same, but unlike that of any other volume on any machine.
  virtual std::string UniqueName() const { return Name(); }
  // After Start. Where it can, it keeps other feeds out for as long as it lasts.
  virtual Status Lock(const std::string& /*feed_id*/) { return {}; }
  // Checks that files can be written.
  virtual Status Start(const std::string& feed_id, const std::stop_token& stop) = 0;
  virtual Result<std::unique_ptr<Draft>> NewDraft() = 0;
  // Whether a draft's Publish may be called again after a passing fault.
  virtual bool can_repeat_publish() const { return false; }
  // How many finished drafts may wait to be published together.
  virtual size_t files_at_once() const { return 1; }
  // Makes durable what was published.
  virtual Status Sync() { return {}; }
};

}  // namespace tidemark
