#include "base/log.h"

#include <cstdio>
#include <mutex>

#include "base/timestamp.h"

namespace tidemark {
namespace {

// Prints `lines` above the status line, and replaces that if `new_status` is given.
void Print(std::string_view lines, const std::string_view* new_status) {
  static std::mutex mutex;
  static std::string status;
  const std::lock_guard lock(mutex);
  std::string output = status.empty() ? "" : "\r\x1b[K";
  if (new_status != nullptr) status = *new_status;
  output.append(lines).append(status);
  (void)std::fwrite(output.data(), 1, output.size(), stderr);
}

thread_local std::string log_context;

}  // namespace

void SetLogContext(std::string context) { log_context = std::move(context); }

std::string LogContext() { return log_context; }

void Log(LogLevel level, std::string_view message) {
  Print(fmt::format("{} {}{}{}{}\n", Timestamp::Now().FormatUtc("%FT%TZ"),
                    level == LogLevel::kWarning ? "warning: " : "", log_context,
                    log_context.empty() ? "" : ": ", Printable(message)),
        nullptr);
}

void LogWarning(const Error& error) { Log(LogLevel::kWarning, error.ToString()); }

void SetStatusLine(std::string_view line) { Print("", &line); }

std::string Printable(std::string_view text, bool keep_lines) {
  std::string printable;
  for (const char c : text) {
    if ((static_cast<unsigned char>(c) < 0x20 || c == 0x7f) && !(keep_lines && c == '\n')) {
      printable += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      printable += c;
    }
  }
  return printable;
}

}  // namespace tidemark
