#pragma once

#include <string>

#include "base/timestamp.h"

namespace tidemark::aws {

struct Credentials {
  std::string key_id;
  std::string secret_key;
  std::string session_token;  // Empty for a user's own keys.
  Timestamp expiry;           // Zero if none is known.
};

}  // namespace tidemark::aws
