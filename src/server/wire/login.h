#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "server/wire/channel.h"
#include "server/wire/scram.h"
#include "sql/setting.h"

namespace tidemark::server {

struct LoginRules {
  Verifier verifier;
  std::optional<TlsContext> tls;
  bool requires_tls = false;
  Duration timeout = std::chrono::seconds(10);
};

// What a client opened its connection for.
struct Login {
  // The key of another connection. Such a client is not logged in.
  std::optional<uint64_t> cancels;
  std::vector<sql::Setting> settings;
};

// Reads the opening of a connection, up to a right password. It does not yet say "ok".
Result<Login> LogIn(Channel& channel, const LoginRules& rules, const std::stop_token& stop);

}  // namespace tidemark::server
