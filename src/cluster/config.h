#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/reloaded.h"
#include "base/tls_settings.h"

namespace tidemark::cluster {

// What a worker signs in to etcd with.
struct Secrets {
  std::string user;  // Empty without authentication.
  std::string password;
  TlsSettings tls;
};

struct Config {
  std::vector<std::string> endpoints;  // "host:port"
  std::string name;
  bool uses_tls = false;
  Reloaded<Secrets> secrets;
  bool compacts = true;
  std::string key;  // Encrypts what is kept in etcd. Empty for none.

  static Result<Config> Parse(std::string_view uri, const std::optional<std::string>& key);
};

}  // namespace tidemark::cluster
