#include "sink/kafka/security.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "aws/signature.h"
#include "base/text.h"

namespace tidemark::kafka {
namespace {

constexpr std::array<std::string_view, 5> kOAuthParameters{
    "sasl_client_id", "sasl_client_secret", "sasl_token_url", "sasl_scopes", "sasl_grant_type"};
constexpr std::array<std::string_view, 4> kSaslParameters{"sasl_user", "sasl_password",
                                                          "sasl_mechanism", "sasl_handshake"};
constexpr std::array<std::string_view, 3> kMskParameters{"sasl_aws_region", "sasl_aws_iam_role_arn",
                                                         "sasl_aws_iam_session_name"};
constexpr std::string_view kMsk = "AWS_MSK_IAM";

Result<TokenSource> ReadOAuth(const Uri& uri) {
  const std::string id = uri.Find("sasl_client_id").value_or("");
  OAuthClient client{.url = uri.Find("sasl_token_url").value_or(""),
                     .url_name = "sasl_token_url",
                     .remedy = "check sasl_client_id, sasl_client_secret and sasl_scopes"};
  std::string secret;
  if (id.empty() || !IsHttpUrl(client.url) ||
      !absl::Base64Unescape(uri.Find("sasl_client_secret").value_or(""), &secret) ||
      secret.empty()) {
    return Error{"OAUTHBEARER needs sasl_client_id, sasl_client_secret and sasl_token_url",
                 "give all three: the secret in base64, and the URL with https://"};
  }
  client.form =
      "grant_type=" + PercentEncode(uri.Find("sasl_grant_type").value_or("client_credentials"));
  if (auto scopes = uri.Find("sasl_scopes")) {
    std::ranges::replace(*scopes, ',', ' ');
    client.form += "&scope=" + PercentEncode(*scopes);
  }
  // OAuth requires the id and the secret to be escaped before they are joined for basic
  // authentication.
  client.http.user = PercentEncode(id);
  client.http.password = PercentEncode(secret);
  TM_ASSIGN(client.http.tls, TlsSettings::Read(uri));
  return TokenSource{id, "check sasl_scopes, and that the broker trusts the token's issuer",
                     std::bind_front(&OAuthClient::FetchToken, client)};
}

Result<OAuthToken> MakeMskToken(const aws::Account& account, const std::stop_token& stop) {
  TM_ASSIGN(const aws::Credentials credentials, account.GetCredentials(stop));
  const Timestamp now = Timestamp::Now();
  // A token ends with the credentials that have signed it.
  const Duration left(
      credentials.expiry.is_zero() ? INT64_MAX : credentials.expiry.wall_nanos - now.wall_nanos);
  return OAuthToken{aws::MskToken(credentials, account.region, now),
                    std::clamp<Duration>(left, std::chrono::seconds(1), aws::kTokenLifetime)};
}

Result<TokenSource> ReadMsk(Uri uri) {
  if (!uri.Flag("tls_enabled", false).value_or(false)) {
    return Error{"AWS_MSK_IAM needs TLS, since whoever reads its token can use it",
                 "add tls_enabled=true"};
  }
  if (const auto region = uri.Find("sasl_aws_region");
      region && uri.parameters.emplace("AWS_REGION", *region).first->second != *region) {
    return Error{"sasl_aws_region and AWS_REGION differ", "keep one of them"};
  }
  TM_ASSIGN(aws::Account account, aws::Account::Read(uri, Split(uri.authority, ',').front()));
  if (const auto role = uri.Find("sasl_aws_iam_role_arn")) {
    account.roles.push_back(
        {.arn = *role, .session_name = uri.Find("sasl_aws_iam_session_name").value_or("")});
  } else {
    TM_TRY(CheckUnused(uri, "sasl_aws_iam_role_arn", std::span(kMskParameters).last(1)));
  }
  return TokenSource{"tidemark", "check sasl_aws_region, and that AWS allows kafka-cluster:Connect",
                     std::bind_front(MakeMskToken, std::move(account))};
}

// Returns the URI with the parameters that kafka:// would need for Confluent Cloud.
Result<Uri> AsPlainKafka(Uri uri) {
  auto key = uri.parameters.extract("api_key");
  auto secret = uri.parameters.extract("api_secret");
  if (!key || !secret) {
    return Error{"confluent-cloud:// needs api_key and api_secret",
                 "add both to the URI, with the secret percent-encoded"};
  }
  const Properties fixed{{"tls_enabled", "true"},
                         {"sasl_enabled", "true"},
                         {"sasl_mechanism", "PLAIN"},
                         {"sasl_user", key.mapped()},
                         {"sasl_password", secret.mapped()}};
  for (const auto& [name, value] : fixed) {
    if (uri.parameters.emplace(name, value).first->second == value) continue;
    return Error{fmt::format("confluent-cloud:// sets {} itself", name),
                 "remove it, or write kafka://"};
  }
  return uri;
}

Status ReadTls(const Uri& uri, Properties& properties) {
  TM_ASSIGN(const TlsSettings tls, TlsSettings::Read(uri));
  if (!tls.ca.empty()) properties["ssl.ca.pem"] = tls.ca;
  if (!tls.certificate.empty()) {
    properties["ssl.certificate.pem"] = tls.certificate;
    properties["ssl.key.pem"] = tls.key;
  }
  properties["enable.ssl.certificate.verification"] = tls.skips_verification ? "false" : "true";
  properties["ssl.endpoint.identification.algorithm"] = tls.skips_verification ? "none" : "https";
  return {};
}

Status ReadSasl(const Uri& uri, Config& config) {
  Properties& properties = config.properties;
  const std::string mechanism = uri.Find("sasl_mechanism").value_or("PLAIN");
  if (mechanism != "PLAIN" && mechanism != "SCRAM-SHA-256" && mechanism != "SCRAM-SHA-512" &&
      mechanism != "OAUTHBEARER" && mechanism != kMsk) {
    return Error{fmt::format("sasl_mechanism cannot be '{}'", Abbreviate(mechanism, 40)),
                 "use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM"};
  }
  TM_ASSIGN(const bool handshake, uri.Flag("sasl_handshake", true));
  if (!handshake) {
    return Error{"the producer always makes a SASL handshake", "remove sasl_handshake=false"};
  }
  const auto user = uri.Find("sasl_user");
  const auto password = uri.Find("sasl_password");
  properties["sasl.mechanisms"] = mechanism == kMsk ? "OAUTHBEARER" : mechanism;
  if (properties["sasl.mechanisms"] == "OAUTHBEARER") {
    if (user || password)
      return Error{mechanism + " takes no sasl_user or sasl_password", "remove them"};
    TM_ASSIGN(config.tokens, mechanism == kMsk ? ReadMsk(uri) : ReadOAuth(uri));
    return {};
  }
  if (!user || !password) {
    return Error{"sasl_enabled needs sasl_user and sasl_password", "add both to the URI"};
  }
  properties["sasl.username"] = *user;
  properties["sasl.password"] = *password;
  return {};
}

bool IsConfluentCloud(const Uri& uri) { return uri.scheme.ends_with("confluent-cloud"); }

}  // namespace

Status CheckUnused(const Uri& uri, std::string_view enabler,
                   std::span<const std::string_view> dependents) {
  for (const std::string_view name : dependents) {
    if (uri.Find(name)) {
      return Error{fmt::format("the sink parameter {} needs {}", name, enabler),
                   "add that to the URI, or remove the parameter"};
    }
  }
  return {};
}

std::vector<std::string_view> SecurityParameters(const Uri& uri) {
  std::vector<std::string_view> names{"tls_enabled", "sasl_enabled"};
  if (IsConfluentCloud(uri)) names.insert(names.end(), {"api_key", "api_secret"});
  for (const auto& more : std::initializer_list<std::span<const std::string_view>>{
           TlsSettings::kParameters, kSaslParameters, kOAuthParameters, kMskParameters,
           aws::Account::kParameters}) {
    names.insert(names.end(), more.begin(), more.end());
  }
  return names;
}

bool UsesOwnAwsIdentity(const Uri& uri) {
  return uri.Find("sasl_mechanism") == kMsk && !aws::Account::HasKeys(uri);
}

Status ReadSecurity(const Uri& given, Config& config) {
  TM_ASSIGN(const Uri uri, IsConfluentCloud(given) ? AsPlainKafka(given) : given);
  Properties& properties = config.properties;
  TM_ASSIGN(const bool tls, uri.Flag("tls_enabled", false));
  TM_ASSIGN(const bool sasl, uri.Flag("sasl_enabled", false));
  TM_TRY(tls ? ReadTls(uri, properties)
             : CheckUnused(uri, "tls_enabled=true", TlsSettings::kParameters));
  TM_TRY(sasl ? ReadSasl(uri, config) : CheckUnused(uri, "sasl_enabled=true", kSaslParameters));
  if (uri.Find("sasl_mechanism") != "OAUTHBEARER")
    TM_TRY(CheckUnused(uri, "sasl_mechanism=OAUTHBEARER", kOAuthParameters));
  if (uri.Find("sasl_mechanism") != kMsk) {
    TM_TRY(CheckUnused(uri, "sasl_mechanism=AWS_MSK_IAM", kMskParameters));
    TM_TRY(CheckUnused(uri, "sasl_mechanism=AWS_MSK_IAM", aws::Account::kParameters));
  }
  properties["security.protocol"] = std::string(sasl ? "sasl_" : "") + (tls ? "ssl" : "plaintext");
  return {};
}

}  // namespace tidemark::kafka
