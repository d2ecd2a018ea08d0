#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace tidemark::cluster {

// Compresses a value for etcd, and with a key encrypts it with AES-256-GCM. `place`, the value's
// key in etcd, is authenticated with it. For any number of threads.
class Seal {
 public:
  explicit Seal(std::string_view key);

  bool encrypts() const { return !key_.empty(); }
  static bool IsEncrypted(std::string_view sealed);

  std::string Close(std::string_view place, std::string_view value) const;
  Result<std::string> Open(std::string_view place, std::string_view sealed) const;

 private:
  std::string key_;
};

}  // namespace tidemark::cluster
