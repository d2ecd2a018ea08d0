#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <stop_token>
#include <string>

#include "base/uri.h"

namespace tidemark {

// Lists and reads the files that a storage sink has written. For one thread.
class Archive {
 public:
  using Sizes = std::map<std::string, uint64_t>;  // By name, relative to the sink's root.

  virtual ~Archive() = default;

  // Returns a bounded page of the first files whose names sort after `after`. The page is empty
  // only at the end.
  virtual Result<Sizes> List(const std::string& after, const std::stop_token& stop) = 0;
  // `name` is one that the last listing has returned.
  virtual Result<std::string> Read(const std::string& name, uint64_t offset, size_t size,
                                   const std::stop_token& stop) = 0;
};

Result<std::unique_ptr<Archive>> OpenArchive(const Uri& uri);

}  // namespace tidemark
