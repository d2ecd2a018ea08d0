#include "aws/signature.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <array>
#include <map>
#include <vector>

#include "base/text.h"

namespace tidemark::aws {
namespace {

constexpr const char* kAlgorithm = "AWS4-HMAC-SHA256";

using Sha256 = std::array<unsigned char, SHA256_DIGEST_LENGTH>;
using Pairs = std::map<std::string, std::string>;

std::string HashOf(std::string_view text) {
  Sha256 digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return absl::BytesToHexString(std::string(digest.begin(), digest.end()));
}

std::string HmacOf(std::string_view key, std::string_view text) {
  Sha256 digest{};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
       reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(), nullptr);
  return {digest.begin(), digest.end()};
}

// One signature's time, and what its key is good for.
class Signer {
 public:
  Signer(const Credentials& credentials, const Scope& scope, Timestamp now)
      : credentials_(credentials),
        time_(now.FormatUtc("%Y%m%dT%H%M%SZ")),
        scope_(fmt::format("{:.8}/{}/{}/aws4_request", time_, scope.region, scope.service)) {}

  const std::string& time() const { return time_; }
  std::string Credential() const { return credentials_.key_id + "/" + scope_; }

  std::string SignatureOf(std::string_view canonical_request) const {
    std::string key = "AWS4" + credentials_.secret_key;
    for (const std::string_view part : Split(scope_, '/')) key = HmacOf(key, part);
    return absl::BytesToHexString(HmacOf(
        key, fmt::format("{}\n{}\n{}\n{}", kAlgorithm, time_, scope_, HashOf(canonical_request))));
  }

 private:
  const Credentials& credentials_;
  const std::string time_;
  const std::string scope_;
};

// Returns the URL of a GET, without its scheme, that has its signature among its parameters.
std::string Presign(const Credentials& credentials, const Scope& scope, const std::string& host,
                    Pairs parameters, Timestamp now) {
  const Signer signer(credentials, scope, now);
  parameters.insert({{"X-Amz-Algorithm", kAlgorithm},
                     {"X-Amz-Credential", signer.Credential()},
                     {"X-Amz-Date", signer.time()},
                     {"X-Amz-Expires", std::to_string(kTokenLifetime.count())},
                     {"X-Amz-SignedHeaders", "host"}});
  if (!credentials.session_token.empty())
    parameters["X-Amz-Security-Token"] = credentials.session_token;
  for (auto& [name, value] : parameters) value = PercentEncode(value);
  const std::string query = absl::StrJoin(parameters, "&", absl::PairFormatter("="));
  const std::string canonical =
      fmt::format("GET\n/\n{}\nhost:{}\n\nhost\n{}", query, Lowercase(host), HashOf(""));
  return fmt::format("{}/?{}&X-Amz-Signature={}", host, query, signer.SignatureOf(canonical));
}

}  // namespace

void Sign(const Credentials& credentials, const Scope& scope, Timestamp now, HttpRequest& request) {
  const Signer signer(credentials, scope, now);
  std::string_view url = request.url;
  url.remove_prefix(url.find("://") + 3);
  const size_t slash = url.find('/');
  const size_t query = std::min(url.find('?'), url.size());
  const std::string_view path = url.substr(slash, query - slash);
  const std::string body_hash = HashOf(request.body);
  request.headers.insert(request.headers.end(),
                         {fmt::format("host: {}", url.substr(0, slash)),
                          "x-amz-content-sha256: " + body_hash, "x-amz-date: " + signer.time()});
  if (!credentials.session_token.empty())
    request.headers.push_back("x-amz-security-token: " + credentials.session_token);

  Pairs headers;
  for (const std::string_view header : request.headers) {
    const size_t colon = header.find(':');
    headers[Lowercase(header.substr(0, colon))] = OneLine(header.substr(colon + 1));
  }
  std::string lines;
  std::vector<std::string> names;
  for (const auto& [name, value] : headers) {
    lines += fmt::format("{}:{}\n", name, value);
    names.push_back(name);
  }
  // Every service but S3 escapes the path a second time.
  const std::string canonical =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method,
                  scope.service == "s3" ? std::string(path) : PercentEncode(path, "/"),
                  url.substr(std::min(query + 1, url.size())), lines, Join(names, ";"), body_hash);
  request.headers.push_back(
      fmt::format("Authorization: {} Credential={}, SignedHeaders={}, Signature={}", kAlgorithm,
                  signer.Credential(), Join(names, ";"), signer.SignatureOf(canonical)));
}

decltype(HttpConfig::sign) SignerFor(Account account, std::string service) {
  return [account = std::move(account), service = std::move(service)](
             HttpRequest& request, const std::stop_token& stop) -> Status {
    TM_ASSIGN(const Credentials credentials, account.GetCredentials(stop));
    Sign(credentials, {account.region, service}, Timestamp::Now(), request);
    return {};
  };
}

std::string RdsToken(const Credentials& credentials, const std::string& region,
                     const std::string& host, const std::string& port, const std::string& user,
                     Timestamp now) {
  return Presign(credentials, {region, "rds-db"}, host + ":" + port,
                 {{"Action", "connect"}, {"DBUser", user}}, now);
}

std::string MskToken(const Credentials& credentials, const std::string& region, Timestamp now) {
  const std::string url =
      Presign(credentials, {region, "kafka-cluster"}, "kafka." + region + ".amazonaws.com",
              {{"Action", "kafka-cluster:Connect"}}, now);
  return absl::WebSafeBase64Escape("https://" + url + "&User-Agent=tidemark");
}

}  // namespace tidemark::aws
