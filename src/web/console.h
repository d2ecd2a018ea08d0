#pragma once

#include <optional>
#include <string_view>

#include "web/http_server.h"

namespace tidemark::web {

// One of the files in console/, or of the chart library, which the build puts into the program.
std::optional<Response> ConsoleFile(std::string_view path);

}  // namespace tidemark::web
