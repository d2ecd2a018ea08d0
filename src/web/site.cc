#include "web/site.h"

#include <absl/strings/escaping.h>
#include <fmt/core.h>
#include <openssl/crypto.h>

#include "base/text.h"
#include "server/settings.h"
#include "web/console.h"

namespace tidemark::web {
namespace {

bool HasPassword(const Request& request, const std::string& password) {
  const std::string header = request.Header("authorization");
  const std::string wanted = fmt::format("{}:{}", server::kUserName, password);
  std::string given;
  return Lowercase(header).starts_with("basic ") &&
         absl::Base64Unescape(header.substr(6), &given) && given.size() == wanted.size() &&
         CRYPTO_memcmp(given.data(), wanted.data(), given.size()) == 0;
}

// A browser adds its saved password to a request from any site. Sec-Fetch-Site is checked before
// Origin, since Sec-Fetch-Site is still correct behind a proxy that changes the host.
bool IsFromAnotherSite(const Request& request) {
  const std::string site = request.Header("sec-fetch-site");
  if (!site.empty()) return site != "same-origin";
  const std::string origin = request.Header("origin");
  return !origin.empty() && !origin.ends_with("://" + request.Header("host"));
}

}  // namespace

Site::Site(server::Instance& instance, Access access)
    : access_(std::move(access)),
      observed_{instance.budgets(), [&instance] { return instance.OwnJobs(); },
                [&instance] { return instance.captures(); },
                [&instance] { return instance.undeclared(); }},
      api_(instance) {}

Response Site::Answer(const Request& request, const std::stop_token& stop) {
  if (auto probe = AnswerProbe(request, observed_)) return *std::move(probe);
  if (auto refusal = Guard(request)) return *std::move(refusal);
  if (auto file = ConsoleFile(request.path); file && request.method == "GET")
    return *std::move(file);
  return api_.Answer(request, stop);
}

std::optional<Response> Site::Guard(const Request& request) const {
  if (access_.requires_tls && !request.has_tls) {
    return Refusal(403, {"off loopback, the password would cross the network unencrypted",
                         "use https, which needs --tls-cert and --tls-key; or give --insecure"});
  }
  if (request.method != "GET" && IsFromAnotherSite(request))
    return Refusal(403, {"this request comes from another site", "use the server's own console"});
  if (HasPassword(request, access_.password.Get()->text)) return std::nullopt;
  return Refusal(401, {"the user or the password is wrong or missing",
                       "log in as tidemark, with the password of the server's SQL clients"});
}

}  // namespace tidemark::web
