#include "pg/address.h"

#include <libpq-fe.h>

#include <memory>
#include <vector>

#include "aws/account.h"
#include "aws/settings.h"
#include "aws/signature.h"
#include "base/variables.h"

namespace tidemark::pg {
namespace {

constexpr const char* kIam = "aws_iam";

bool IsUri(const std::string& source) {
  const size_t scheme_end = source.find("://");
  return scheme_end != std::string::npos && source.find('=') > scheme_end;
}

// Returns the URI, if it has the parameter aws_iam.
std::optional<Uri> WithIam(const std::string& source) {
  Result<Uri> uri = IsUri(source) ? Uri::Parse(source) : Error();
  return uri && uri->Find(kIam) ? std::optional(*std::move(uri)) : std::nullopt;
}

// Leaves out the parameters that are Tidemark's own.
std::string ForLibpq(const std::string& source) {
  const auto uri = WithIam(source);
  if (!uri) return source;
  std::vector<std::string_view> own{kIam};
  if (uri->Flag(kIam, false).value_or(true))
    own.insert(own.end(), aws::Account::kParameters.begin(), aws::Account::kParameters.end());
  return uri->TextWithout(own);
}

std::optional<ConnectionSettings> ParseForLibpq(const std::string& text) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(text.c_str(), nullptr), PQconninfoFree);
  if (options == nullptr) return std::nullopt;
  ConnectionSettings given;
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr) given[option->keyword] = option->val;
  }
  return given;
}

Result<std::string> WithFiles(const std::string& source) {
  const std::string masked = MaskFiles(source);
  // One file may hold the whole address.
  const Escaping plain =
      masked.find('=') == std::string::npos ? Escaping::kNone : Escaping::kKeywords;
  TM_ASSIGN(std::string filled, ExpandFiles(source, IsUri(masked) ? Escaping::kUri : plain));
  TM_TRY(CheckSourceSyntax(filled));
  return filled;
}

// libpq would take a key for a path, and quote it in its error.
Status CheckHasNoPem(const std::string& address) {
  for (const auto& [name, value] : ParseForLibpq(address).value_or(ConnectionSettings())) {
    if (value.find("-----BEGIN") == std::string::npos) continue;
    return Error{name + " has a file's contents, and takes its path",
                 "give the path alone; the file is read for each connection"};
  }
  return {};
}

Result<std::string> MakeRdsToken(const Uri& uri, ConnectionSettings given,
                                 const std::stop_token& stop) {
  const std::string& host = given["host"];
  if (host.empty() || host.find(',') != std::string::npos || given["user"].empty() ||
      !given["password"].empty()) {
    return Error{"aws_iam needs a user and one host, and no password",
                 "write postgres://user@host:5432/database?aws_iam=true"};
  }
  TM_ASSIGN(const aws::Account account, aws::Account::Read(uri, host));
  TM_ASSIGN(const aws::Credentials credentials, account.GetCredentials(stop));
  return aws::RdsToken(credentials, account.region, host,
                       aws::FirstOf({given["port"], aws::Variable("PGPORT"), "5432"}),
                       given["user"], Timestamp::Now());
}

}  // namespace

std::optional<ConnectionSettings> ParseConnectionString(const std::string& text) {
  return ParseForLibpq(ForLibpq(MaskFiles(text)));
}

std::string LabelOfSource(const std::string& source) {
  if (!CheckSourceSyntax(source)) return "";
  auto parsed = ParseConnectionString(source);
  if (!parsed) return source;  // A database's name.
  ConnectionSettings& given = *parsed;
  std::string label = given[given.contains("host") ? "host" : "hostaddr"];
  if (given.contains("port")) label += ":" + given["port"];
  if (given.contains("dbname")) label += (label.empty() ? "" : "/") + given["dbname"];
  return label;
}

Status CheckSourceSyntax(const std::string& written) {
  const std::string source = MaskFiles(written);
  const size_t scheme_end = source.find("://");
  const bool is_uri = IsUri(source);
  if (!is_uri && source.find_first_of("=@") == std::string::npos) return {};  // A database's name.
  // If a password holds @ or /, libpq takes the rest of the password for a host or a database, and
  // prints that in its errors.
  const std::string_view rest = is_uri ? std::string_view(source).substr(scheme_end + 3) : "";
  const size_t user_end = rest.find('@') < rest.find('/') ? rest.find('@') : 0;
  const std::string_view location = rest.substr(0, rest.find('?', user_end));
  const size_t at = location.rfind('@');
  const bool misread = at != std::string_view::npos && location.find_first_of("@/") < at;
  if (!is_uri && source.find("aws_iam") != std::string::npos && !ParseConnectionString(source))
    return Error{"only a URI takes aws_iam", "write postgres://user@host/database?aws_iam=true"};
  if (misread || !ParseConnectionString(source)) {
    return Error{"SOURCE is not a valid PostgreSQL URI or connection string",
                 "write postgres://user:password@host:5432/database or 'host=... dbname=...'; in "
                 "a URI's password, write @ as %40, / as %2F and % as %25, or set PGPASSWORD"};
  }
  return {};
}

bool UsesOwnAwsIdentity(const std::string& source) {
  const auto uri = WithIam(source);
  return uri && uri->Flag(kIam, false).value_or(true) && !aws::Account::HasKeys(*uri);
}

Result<Login> Login::For(const std::string& source, const std::stop_token& stop) {
  TM_ASSIGN(const std::string filled, NamesFile(source) ? WithFiles(source) : source);
  Login login{ForLibpq(filled)};
  TM_TRY(CheckHasNoPem(login.address));
  const auto uri = WithIam(filled);
  TM_ASSIGN(const bool uses_iam, uri ? uri->Flag(kIam, false) : false);
  if (!uses_iam) return login;
  TM_ASSIGN(login.token,
            MakeRdsToken(*uri, ParseForLibpq(login.address).value_or(ConnectionSettings()), stop));
  return login;
}

}  // namespace tidemark::pg
