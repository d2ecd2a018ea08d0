#include "aws/issuers.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <pugixml.hpp>

#include "aws/settings.h"
#include "aws/signature.h"
#include "base/http.h"
#include "base/text.h"
#include "base/variables.h"

namespace tidemark::aws {
namespace {

using namespace std::chrono_literals;

// `field` returns a member of the issuer's answer. Issuers differ in their name for the token.
template <typename Field>
Result<Credentials> CredentialsIn(const Field& field, const char* token_name) {
  Credentials issued{field("AccessKeyId"), field("SecretAccessKey"), field(token_name),
                     Timestamp::ParseDate(field("Expiration")).value_or(Timestamp())};
  if (!issued.key_id.empty() && !issued.secret_key.empty()) return issued;
  return Error{"its answer has no credentials", "check its address"};
}

Result<Credentials> CredentialsInJson(const std::string& body) {
  const auto answer = nlohmann::json::parse(body, nullptr, false);
  const auto field = [&](const char* name) {
    return answer.contains(name) && answer[name].is_string() ? answer[name].get<std::string>() : "";
  };
  return CredentialsIn(field, "Token");
}

std::string WithoutLastSlashes(std::string url) {
  while (url.ends_with('/')) url.pop_back();
  return url;
}

// Amazon's regions are like eu-west-1. With another name, such as s3-us-west-2, the host of STS
// could be somebody's bucket.
bool IsAmazonsRegion(std::string_view region) {
  return std::ranges::count(region, '-') >= 2 &&
         std::ranges::none_of(region.substr(0, region.find('-')), IsDigit);
}

// `caller` signs the request, unless it is null. `secret` is a part of `form` that no error quotes.
Result<Credentials> CallSts(const Sts& sts, const Role& role, const std::string& form,
                            const Credentials* caller, const std::string& secret,
                            const std::stop_token& stop) {
  const std::string region = IsAmazonsRegion(sts.region) ? sts.region : "us-east-1";
  const std::string body =
      fmt::format("{}&Version=2011-06-15&RoleArn={}&RoleSessionName={}", form,
                  PercentEncode(role.arn), PercentEncode(FirstOf({role.session_name, "tidemark"})));
  HttpRequest request{.url = sts.endpoint.empty()
                                 ? fmt::format("https://sts.{}.amazonaws.com{}/", region,
                                               region.starts_with("cn-") ? ".cn" : "")
                                 : WithoutLastSlashes(sts.endpoint) + "/",
                      .headers = {"Content-Type: application/x-www-form-urlencoded"},
                      .body = body};
  if (!IsHttpUrl(request.url))
    return Error{"the endpoint of STS is no HTTP URL", "correct AWS_ENDPOINT_URL_STS"};
  if (caller != nullptr) Sign(*caller, {region, "sts"}, Timestamp::Now(), request);
  const std::string action = "cannot assume the role " + Abbreviate(role.arn, 200);
  const auto response = HttpClient({.timeout = 10s}).SendWithRetries(request, stop);
  if (!response) return response.error().In(action);
  pugi::xml_document document;
  document.load_buffer(response->body.data(), response->body.size());
  const auto field = [&](std::string_view name) -> std::string {
    const auto has_name = [&](pugi::xml_node node) { return node.name() == name; };
    return document.find_node(has_name).text().get();
  };
  if (response->is_ok()) {
    auto issued = CredentialsIn(field, "SessionToken");
    return issued ? issued : issued.error().In(action);
  }
  // The message about a wrong signature quotes the request, with its session token.
  std::string message = OneLine(field("Message"));
  if (!secret.empty() && message.find(secret) != std::string::npos) message.clear();
  return Error{fmt::format("{}: STS answers {} {}: {}", action, response->status,
                           Abbreviate(field("Code"), 60), Abbreviate(message, 300)),
               "check the role's trust policy, any external_id, and this machine's clock"};
}

// Without TLS, a container's token may go only to loopback or to the agents of ECS and EKS.
bool MayGetContainerToken(const std::string& url) {
  if (url.starts_with("https://")) return true;
  std::string host = ServerOfUrl(url).substr(std::string_view("http://").size());
  host.resize(std::min(host.find(':', host.starts_with('[') ? host.find(']') : 0), host.size()));
  in_addr address{};
  return (host.starts_with("127.") && inet_pton(AF_INET, host.c_str(), &address) == 1) ||
         host == "localhost" || host == "[::1]" || host == "169.254.170.2" ||
         host == "169.254.170.23" || host == "[fd00:ec2::23]";
}

Result<std::string> BodyOf(Result<HttpResponse> response, const char* remedy) {
  if (!response) return response.error();
  if (response->is_ok()) return std::move(response->body);
  return Error{fmt::format("it answers {}", response->status), remedy};
}

}  // namespace

Result<Credentials> Sts::AssumeRole(const Role& role, const Credentials& caller,
                                    const std::stop_token& stop) const {
  std::string form = "Action=AssumeRole";
  if (!role.external_id.empty()) form += "&ExternalId=" + PercentEncode(role.external_id);
  return CallSts(*this, role, form, &caller, caller.session_token, stop);
}

Result<Credentials> Sts::AssumeRoleWithWebIdentity(const Role& role, const std::string& token_file,
                                                   const std::stop_token& stop) const {
  if (role.arn.empty()) return Error{"a web identity needs a role", "set AWS_ROLE_ARN"};
  TM_ASSIGN(const std::string token, ReadSecretFile(token_file));
  return CallSts(*this, role,
                 "Action=AssumeRoleWithWebIdentity&WebIdentityToken=" + PercentEncode(token),
                 nullptr, token, stop);
}

bool HasContainerEndpoint() {
  return !Variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").empty() ||
         !Variable("AWS_CONTAINER_CREDENTIALS_FULL_URI").empty();
}

Result<Credentials> AskContainerEndpoint(const std::stop_token& stop) {
  const std::string path = Variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  HttpRequest request{.method = "GET",
                      .url = path.empty() ? Variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")
                                          : "http://169.254.170.2" + path};
  if (!IsHttpUrl(request.url) || !MayGetContainerToken(request.url)) {
    return Error{"its URL is neither HTTPS, nor on loopback, nor that of ECS or EKS",
                 "correct AWS_CONTAINER_CREDENTIALS_FULL_URI"};
  }
  std::string token = Variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
  if (const std::string file = Variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); !file.empty()) {
    TM_ASSIGN(token, ReadSecretFile(file));
  }
  if (!token.empty() && !IsHttpHeader("Authorization", token))
    return Error{"its token holds a control character", "give the token alone"};
  if (!token.empty()) request.headers.push_back("Authorization: " + token);
  TM_ASSIGN(const std::string body,
            BodyOf(HttpClient({.timeout = 5s, .uses_proxy = false}).SendWithRetries(request, stop),
                   "check the task's role, or the pod's identity association"));
  return CredentialsInJson(body);
}

// Each request is tried once and briefly, since off EC2 nothing answers.
Result<Credentials> AskInstanceMetadata(const std::stop_token& stop) {
  if (Lowercase(Variable("AWS_EC2_METADATA_DISABLED")) == "true")
    return Error{"AWS_EC2_METADATA_DISABLED is set"};
  const bool uses_ipv6 = Lowercase(Variable("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE")) == "ipv6";
  const std::string root = WithoutLastSlashes(
      FirstOf({Variable("AWS_EC2_METADATA_SERVICE_ENDPOINT"),
               uses_ipv6 ? "http://[fd00:ec2::254]" : "http://169.254.169.254"}));
  HttpClient client({.timeout = 2s, .uses_proxy = false});
  const auto ask = [&](const char* method, const std::string& path, const std::string& header) {
    return BodyOf(client.Send({method, root + "/latest/" + path, {header}}, stop), "");
  };
  TM_ASSIGN(const std::string token,
            ask("PUT", "api/token", "X-aws-ec2-metadata-token-ttl-seconds: 60"));
  const std::string header = "X-aws-ec2-metadata-token: " + OneLine(token);
  const std::string roles = "meta-data/iam/security-credentials/";
  TM_ASSIGN(const std::string role, ask("GET", roles, header));
  TM_ASSIGN(const std::string body, ask("GET", roles + PercentEncode(Trim(role), "+=,@"), header));
  return CredentialsInJson(body);
}

}  // namespace tidemark::aws
