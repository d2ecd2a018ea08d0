#include "base/log.h"

#include <absl/strings/ascii.h>

#include <atomic>
#include <cstdio>
#include <mutex>

#include "base/json_string.h"
#include "base/timestamp.h"
#include "base/utf8.h"

namespace tidemark {
namespace {

// Prints `lines` above the status line. If `new_status` is given, it becomes the status line.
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
std::atomic<bool> is_json = false;

void PrintJson(std::string_view level, const Error& entry) {
  const auto member = [](const char* name, const std::string& text) {
    return text.empty() ? "" : fmt::format(R"(, "{}": {})", name, JsonString(AsUtf8(text)));
  };
  const Timestamp now = Timestamp::Now();
  Print(fmt::format(R"({{"time": "{}.{:03}Z", "level": "{}"{}{}{}}})"
                    "\n",
                    now.FormatUtc("%FT%T"), now.wall_nanos / 1'000'000 % 1000, level,
                    member("context", log_context), member("message", entry.cause),
                    member("remedy", entry.remedy)),
        nullptr);
}

}  // namespace

void SetLogContext(std::string context) { log_context = std::move(context); }

std::string LogContext() { return log_context; }

void LogAsJson() { is_json = true; }

void Log(LogLevel level, std::string_view message) {
  if (is_json)
    return PrintJson(level == LogLevel::kWarning ? "warning" : "info", {std::string(message)});
  Print(fmt::format("{} {}{}{}{}\n", Timestamp::Now().FormatUtc("%FT%TZ"),
                    level == LogLevel::kWarning ? "warning: " : "", log_context,
                    log_context.empty() ? "" : ": ", Printable(message)),
        nullptr);
}

void LogWarning(const Error& error) {
  is_json ? PrintJson("warning", error) : Log(LogLevel::kWarning, error.ToString());
}

void LogFailure(const Error& error) {
  if (is_json) return PrintJson("error", error);
  const std::string remedy =
      error.remedy.empty() ? "" : "remedy: " + Printable(error.remedy) + "\n";
  Print("error: " + Printable(error.cause, true) + "\n" + remedy, nullptr);
}

void SetStatusLine(std::string_view line) {
  if (!is_json) Print("", &line);
}

std::string Printable(std::string_view text, bool keep_lines) {
  std::string printable;
  for (const char c : AsUtf8(text)) {
    if (absl::ascii_iscntrl(c) && !(keep_lines && c == '\n')) {
      printable += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      printable += c;
    }
  }
  return printable;
}

}  // namespace tidemark
