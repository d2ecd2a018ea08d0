#include "server/sink_rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "sql/sqlstate.h"

namespace tidemark::server {
namespace {

namespace fs = std::filesystem;

// With links followed, as far as the path exists.
Result<fs::path> RealPath(const std::string& path) {
  std::error_code problem;
  const fs::path absolute = fs::absolute(path, problem).lexically_normal();
  const fs::path real = problem ? absolute : fs::weakly_canonical(absolute, problem);
  if (problem) return SystemError("cannot use the path " + Abbreviate(path, 200), problem.value());
  return (real / "").parent_path();
}

Status ConfineFiles(Uri& uri, const std::string& files_dir) {
  if (files_dir.empty()) {
    return SqlError(sqlstate::kUnsupported, "the job's worker has no --files-dir",
                    "give every worker the same one, on a file system that they share");
  }
  const bool is_relative = uri.scheme.ends_with("nodelocal");
  TM_ASSIGN(const fs::path root, RealPath(files_dir));
  if (!is_relative && uri.path.empty()) return {};  // The sink refuses it.
  TM_ASSIGN(const fs::path path, RealPath(is_relative ? root.native() + uri.path : uri.path));
  if (std::ranges::mismatch(root, path).in1 != root.end()) {
    return SqlError(sqlstate::kNoPrivilege,
                    fmt::format("this server's file sinks stay below {}", root.native()),
                    "write nodelocal://1/NAME for a directory there, or start it with --files-dir");
  }
  uri.path = path;
  return {};
}

// Kerberos runs kinit through a shell, and logs in as the server. It is librdkafka's default.
bool UsesKerberos(const Uri& uri) {
  const auto value = [&](std::string_view name) { return Lowercase(uri.Find(name).value_or("")); };
  const std::string mechanisms = value("kafka.sasl.mechanism") + value("kafka.sasl.mechanisms");
  if (!mechanisms.empty()) return mechanisms.find("gssapi") != std::string::npos;
  return value("kafka.security.protocol").find("sasl") != std::string::npos &&
         !uri.Flag("sasl_enabled", false).value_or(false);
}

Status ConfineKafka(const Uri& uri) {
  if (UsesKerberos(uri)) {
    return SqlError(sqlstate::kNoPrivilege, "Kerberos would use the server's files or programs",
                    "log in with sasl_enabled, sasl_user and sasl_password, or with client_cert");
  }
  for (const auto& [name, value] : uri.parameters) {
    // A URL may be a file's.
    for (const char* part :
         {"location", ".file", ".url", "plugin", "kerberos", "ssl.engine", "ssl.providers"}) {
      if (name.find(part) == std::string::npos) continue;
      return SqlError(
          sqlstate::kNoPrivilege,
          fmt::format("{} would use the server's files or programs", Abbreviate(name, 60)),
          "remove it; give certificates as ca_cert, client_cert and client_key");
    }
  }
  return {};
}

Status ConfineSql(Uri& uri) {
  for (const char* name : {"passfile", "service", "sslkeylogfile"}) {
    if (!uri.Find(name)) continue;
    return SqlError(sqlstate::kNoPrivilege, fmt::format("{} would use the server's files", name),
                    "remove it, and give the password in the URI");
  }
  // Or libpq would send the server's PGPASSWORD or .pgpass, which are for its source, to any host.
  const size_t at = uri.authority.rfind('@');
  const bool has_password = at != std::string::npos && uri.authority.find(':') < at - 1 && at > 0;
  if (!has_password && !uri.Find("password")) {
    uri.text += uri.text.find('?') == std::string::npos ? "?password=" : "&password=";
  }
  uri.text += uri.text.find('?') == std::string::npos ? '?' : '&';
  uri.text += "passfile=/nonexistent";
  return {};
}

}  // namespace

SinkChoice Confined(SinkChoice sink, const std::string& files_dir) {
  sink.open = [open = sink.open, kind = sink.sink_class, files_dir](
                  Uri uri, const SinkContext& context,
                  const std::stop_token& stop) -> Result<std::unique_ptr<Sink>> {
    if (kind == SinkClass::kMirror || kind == SinkClass::kSqlLog) TM_TRY(ConfineSql(uri));
    if (kind == SinkClass::kStorage && !uri.scheme.ends_with("s3"))
      TM_TRY(ConfineFiles(uri, files_dir));
    if (kind == SinkClass::kKafka) TM_TRY(ConfineKafka(uri));
    return open(uri, context, stop);
  };
  return sink;
}

}  // namespace tidemark::server
