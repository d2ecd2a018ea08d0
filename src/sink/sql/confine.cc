#include <fmt/core.h>

#include "pg/connection.h"
#include "sink/sql/sql_sinks.h"
#include "sink/sql/target.h"

namespace tidemark {

// libpq fills in what a URI leaves out from the server's environment and files. Those settings are
// meant for the server's source, and libpq would send them to any host.
Status ConfineSql(Uri& uri, const SinkContext& /*context*/, const std::string& /*files_dir*/) {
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

Status GuardSqlCredentials(const Uri& uri) {
  return pg::UsesOwnAwsIdentity(target::LibpqUri(uri)) ? LendsAwsIdentity() : Status();
}

}  // namespace tidemark
