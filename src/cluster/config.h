#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/tls_settings.h"

namespace tidemark::cluster {

struct Config {
  std::vector<std::string> endpoints;  // "host:port"
  std::string name;
  std::string user;  // Empty without authentication.
  std::string password;
  bool uses_tls = false;
  TlsSettings tls;
  bool compacts = true;
  std::string key;  // Encrypts what is kept in etcd. Empty for none.

  static Result<Config> Parse(std::string_view uri, const std::optional<std::string>& key);
};

}  // namespace tidemark::cluster
