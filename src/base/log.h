#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

// Logs go to stderr, from any thread. Control characters in a message are printed as escapes.
namespace tidemark {

enum class LogLevel : uint8_t { kInfo, kWarning };

// From now on each entry is a JSON object on one line, and there is no status line.
void LogAsJson();

void Log(LogLevel level, std::string_view message);

template <typename... Args>
void LogInfo(fmt::format_string<Args...> format, Args&&... args) {
  Log(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void LogWarning(fmt::format_string<Args...> format, Args&&... args) {
  Log(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

// Logs the cause and the remedy as one warning.
void LogWarning(const Error& error);
// For the error that ends the program.
void LogFailure(const Error& error);

// Puts `context` before each later message of this thread.
void SetLogContext(std::string context);
std::string LogContext();

// Shows `line` below the log until the next call. An empty line removes the status line. For
// terminals only.
void SetStatusLine(std::string_view line);

// Makes `text` safe to show: control characters, and bytes that are not UTF-8, become \xNN. With
// `keep_lines`, line feeds stay as they are.
std::string Printable(std::string_view text, bool keep_lines = false);

}  // namespace tidemark
