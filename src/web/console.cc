#include "web/console.h"

#include <array>

namespace tidemark::web {
namespace {

struct File {
  std::string_view name;
  std::string_view contents;
};

using namespace std::string_view_literals;

constexpr auto kFiles = std::to_array<File>({
#include "console_files.inc"  // Written by cmake/embed.cmake.
});

const char* TypeOf(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

}  // namespace

std::optional<Response> ConsoleFile(std::string_view path) {
  for (const auto& [name, contents] : kFiles) {
    if (name == (path == "/" ? "/index.html" : path))
      return Response{200, std::string(contents), TypeOf(name)};
  }
  return std::nullopt;
}

}  // namespace tidemark::web
