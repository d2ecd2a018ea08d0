#pragma once

#include <optional>
#include <string>

namespace tidemark::sql {

// A session's setting as a client gave it, with SET or at login.
struct Setting {
  std::string name;
  std::optional<std::string> value;
};

}  // namespace tidemark::sql
