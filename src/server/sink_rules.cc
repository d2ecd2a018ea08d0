#include "server/sink_rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "pg/connection.h"
#include "sink/kafka/client.h"
#include "sink/kafka/config.h"
#include "sink/sql/target.h"
#include "sink/storage/s3_config.h"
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

Error UsesServer(std::string_view what, const char* remedy) {
  return SqlError(sqlstate::kNoPrivilege,
                  fmt::format("{} would use the server's files or programs", Abbreviate(what, 60)),
                  remedy);
}

Status CheckProperty(std::string_view name) {
  // A URL may be a file's.
  for (const char* part :
       {"location", ".file", ".url", "plugin", "kerberos", "ssl.engine", "ssl.providers"}) {
    if (name.find(part) == std::string::npos) continue;
    return UsesServer(name, "remove it; give certificates as ca_cert, client_cert and client_key");
  }
  return {};
}

Status ConfineKafka(const Uri& uri, const SinkContext& context) {
  // librdkafka loads a plugin as soon as it is named, so it is asked only after this.
  for (const auto& [name, value] : uri.parameters) TM_TRY(CheckProperty(name));
  Uri security = uri;
  std::erase_if(security.parameters, [](const auto& parameter) {
    const std::string& name = parameter.first;
    return !name.starts_with("kafka.") && !name.starts_with("sasl_") && name != "tls_enabled";
  });
  TM_ASSIGN(const kafka::Config config, kafka::ReadConfig(security, context));
  TM_ASSIGN(kafka::Properties properties, kafka::EffectiveProperties(config));
  for (const auto& [name, value] : properties) TM_TRY(CheckProperty(name));
  // Kerberos runs kinit through a shell, and logs in as the server. It is librdkafka's default.
  if ((properties["security.protocol"].starts_with("sasl") ||
       config.properties.contains("sasl.mechanisms")) &&
      Lowercase(properties["sasl.mechanisms"]).find("gssapi") != std::string::npos) {
    return UsesServer("Kerberos",
                      "log in with sasl_enabled, sasl_user and sasl_password, or with client_cert");
  }
  return {};
}

// libpq fills in what a URI leaves out from the server's environment and files, which are for its
// source, and would send that to any host.
Status ConfineSql(Uri& uri) {
  const Error unreadable{"the sink's URI is not one that libpq reads in a single way",
                         "in its user and password, write @ as %40, / as %2F and ? as %3F"};
  const auto given = pg::ParseConnectionString(target::LibpqUri(uri));
  if (!given) return unreadable;
  for (const char* name : {"passfile", "service", "sslkeylogfile"}) {
    if (given->contains(name))
      return UsesServer(name, "remove it, and give the password in the URI");
  }
  pg::ConnectionSettings wanted = *given;
  for (const auto& [name, value] : pg::ConnectionSettings{{"gssencmode", "disable"},
                                                          {"hostaddr", ""},
                                                          {"options", ""},
                                                          {"passfile", "/nonexistent"},
                                                          {"password", ""},
                                                          {"sslcert", "/nonexistent"}}) {
    if (!wanted.emplace(name, value).second) continue;
    if (!uri.text.ends_with('?') && !uri.text.ends_with('&')) {
      uri.text += uri.text.find('?') == std::string::npos ? '?' : '&';
    }
    uri.text += fmt::format("{}={}", name, value);
  }
  return pg::ParseConnectionString(target::LibpqUri(uri)) == wanted ? Status() : unreadable;
}

}  // namespace

SinkChoice Confined(SinkChoice sink, const std::string& files_dir, bool is_declared) {
  sink.open = [open = sink.open, kind = sink.sink_class, files_dir, is_declared](
                  Uri uri, const SinkContext& context,
                  const std::stop_token& stop) -> Result<std::unique_ptr<Sink>> {
    if (kind == SinkClass::kMirror || kind == SinkClass::kSqlLog) TM_TRY(ConfineSql(uri));
    if (kind == SinkClass::kStorage && !uri.scheme.ends_with("s3"))
      TM_TRY(ConfineFiles(uri, files_dir));
    if (kind == SinkClass::kKafka) TM_TRY(ConfineKafka(uri, context));
    if (!is_declared) TM_TRY(CheckAwsCredentialsStay(uri));
    return open(uri, context, stop);
  };
  return sink;
}

}  // namespace tidemark::server
