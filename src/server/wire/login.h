#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "server/wire/channel.h"
#include "server/wire/scram.h"
#include "sql/setting.h"

namespace tidemark::server {

struct Password {
  std::string text;
  Verifier verifier;
};

// What a client has to do to log in.
struct LoginRules {
  Reloaded<Password> password;
  Reloaded<TlsContext> tls;  // May have no value.
  bool requires_tls = false;
  Duration timeout = std::chrono::seconds(10);
};

// What a client opened its connection for.
struct Login {
  // Set for a cancel request, to the key of the connection whose statement is to be canceled. A
  // client that sends a cancel request is not logged in.
  std::optional<uint64_t> cancel_key;
  std::vector<sql::Setting> settings;
};

// Runs the startup phase of a connection, until the client has proved its password or has sent a
// cancel request. Leaves it to the caller to send AuthenticationOk.
Result<Login> LogIn(Channel& channel, const LoginRules& rules, const std::stop_token& stop);

}  // namespace tidemark::server
