#pragma once

#include <optional>
#include <string_view>

#include "web/http_server.h"

namespace tidemark::web {

// Returns the file at `path`, if it is one of those that the build embeds: the files in console/,
// and the chart library.
std::optional<Response> ConsoleFile(std::string_view path);

}  // namespace tidemark::web
