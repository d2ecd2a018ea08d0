#pragma once

#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "server/wire/account.h"
#include "sql/ast.h"

namespace tidemark::server {

using Script = std::shared_ptr<const std::vector<sql::ast::Statement>>;

// Parses one connection's SQL in bounded memory. Caches the results for short texts, since drivers
// send the same few again and again.
class ScriptCache {
 public:
  // Charges the statements to `memory`.
  Result<Script> Parse(std::string_view text, Charge& memory, const std::stop_token& stop);

 private:
  std::map<std::string, Script, std::less<>> cached_;  // By text.
  size_t cached_bytes_ = 0;                            // The total size of the cached texts.
};

}  // namespace tidemark::server
