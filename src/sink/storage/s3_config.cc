#include "sink/storage/s3_config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/file.h"
#include "base/text.h"
#include "sink/storage/storage_sink.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace {

using Settings = std::map<std::string, std::string>;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing calls setenv.
  return value == nullptr ? "" : value;
}

std::string FirstOf(std::initializer_list<std::string> choices) {
  for (const std::string& choice : choices) {
    if (!choice.empty()) return choice;
  }
  return "";
}

// Adds the settings under `[section]` that `settings` lacks.
Status ReadSection(const std::string& path, const std::string& section, Settings& settings) {
  TM_ASSIGN(const auto text, ReadFile(path));
  if (!text) return {};
  bool is_inside = false;
  const std::vector<std::string> lines = absl::StrSplit(*text, '\n');
  for (const std::string& line : lines) {
    const size_t equals = line.find('=');
    if (const std::string header = OneLine(line); header.starts_with('[')) {
      is_inside = header.starts_with("[" + section + "]");
    } else if (is_inside && equals != std::string::npos) {
      settings.emplace(absl::AsciiStrToLower(absl::StripAsciiWhitespace(line.substr(0, equals))),
                       absl::StripAsciiWhitespace(line.substr(equals + 1)));
    }
  }
  return {};
}

Result<Settings> ReadProfile(const std::string& name) {
  const std::string home = Variable("HOME") + "/.aws/";
  Settings settings;
  TM_TRY(ReadSection(FirstOf({Variable("AWS_SHARED_CREDENTIALS_FILE"), home + "credentials"}), name,
                     settings));
  TM_TRY(ReadSection(FirstOf({Variable("AWS_CONFIG_FILE"), home + "config"}),
                     name == "default" ? name : "profile " + name, settings));
  return settings;
}

bool HasKeys(const Uri& uri) {
  return uri.Find("AWS_ACCESS_KEY_ID") || uri.Find("AWS_SECRET_ACCESS_KEY") ||
         uri.Find("AWS_SESSION_TOKEN");
}

std::string OwnEndpoint(Settings& account) {
  return FirstOf(
      {Variable("AWS_ENDPOINT_URL_S3"), Variable("AWS_ENDPOINT_URL"), account["endpoint_url"]});
}

// Returns the credentials and settings that `uri` selects, under the names that a profile uses.
Result<Settings> ReadAccount(const Uri& uri) {
  const bool has_keys = HasKeys(uri);
  const std::string auth = uri.Find("AUTH").value_or(has_keys ? "specified" : "implicit");
  if (auth != (has_keys ? "specified" : "implicit") || (has_keys && uri.Find("AWS_PROFILE"))) {
    return Error{
        "the URI's AUTH, AWS_PROFILE and keys do not agree",
        "give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, with AUTH=specified or none; or "
        "no keys, with AUTH=implicit or none"};
  }
  Settings account;
  const bool has_variables = !uri.Find("AWS_PROFILE") && !Variable("AWS_ACCESS_KEY_ID").empty();
  if (!has_keys) {
    TM_ASSIGN(account, ReadProfile(FirstOf({uri.Find("AWS_PROFILE").value_or(""),
                                            Variable("AWS_PROFILE"), "default"})));
  }
  for (const char* name : {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}) {
    if (has_keys || has_variables) {
      account[absl::AsciiStrToLower(name)] =
          has_keys ? uri.Find(name).value_or("") : Variable(name);
    }
  }
  if (account["aws_access_key_id"].empty() || account["aws_secret_access_key"].empty()) {
    return Error{
        "there are no credentials for S3",
        "give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the URI or the environment, or "
        "a profile in ~/.aws/credentials; instance roles are not used"};
  }
  return account;
}

// Whether `text` is not empty, and has only lower-case letters, digits and characters of `also`.
bool IsMadeOf(std::string_view text, std::string_view also) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return absl::ascii_islower(c) || absl::ascii_isdigit(c) ||
           also.find(c) != std::string_view::npos;
  });
}

// Sets the name and the bucket URL of `config`. An empty `endpoint` means Amazon's own.
Status Locate(const std::string& bucket, const std::string& region, std::string endpoint,
              S3Config& config) {
  if (!IsMadeOf(absl::AsciiStrToLower(bucket), ".-_") || !IsMadeOf(region, "-_")) {
    return Error{"the bucket's name, or the region, is not valid",
                 "write s3://bucket/directory?AWS_REGION=eu-west-1, with any keys as parameters"};
  }
  config.name = fmt::format("s3://{}/{}", bucket, config.prefix);
  if (endpoint.empty()) {
    const std::string host =
        fmt::format("s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
    // Amazon's wildcard certificate covers only one label before `host`. So a bucket whose name is
    // not a plain DNS label goes in the path.
    config.bucket_url = IsMadeOf(bucket, "-") ? fmt::format("https://{}.{}", bucket, host)
                                              : fmt::format("https://{}/{}", host, bucket);
    return {};
  }
  if (endpoint.find("://") == std::string::npos) endpoint.insert(0, "https://");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!IsHttpUrl(endpoint) || endpoint.find_first_of("?#@") != std::string::npos) {
    return Error{"AWS_ENDPOINT is not a plain HTTP URL", "write it like https://host:9000"};
  }
  config.name += " at " + endpoint;
  config.bucket_url = endpoint + "/" + bucket;
  return {};
}

}  // namespace

Result<S3Config> S3Config::Read(const Uri& uri) {
  std::vector<std::string_view> known(kParameters.begin(), kParameters.end());
  known.insert(known.end(), TlsSettings::kParameters.begin(), TlsSettings::kParameters.end());
  TM_TRY(CheckStorageParameters(uri, known));
  TM_ASSIGN(Settings account, ReadAccount(uri));
  const auto given = [&](const char* name) { return uri.Find(name).value_or(""); };
  const std::string region =
      FirstOf({given("AWS_REGION"), Variable("AWS_REGION"), Variable("AWS_DEFAULT_REGION"),
               account["region"], "us-east-1"});
  S3Config config{.session_token = account["aws_session_token"],
                  .storage_class = given("S3_STORAGE_CLASS"),
                  .http = {.user = account["aws_access_key_id"],
                           .password = account["aws_secret_access_key"],
                           .aws_scope = region + ":s3"}};
  for (const std::string& value : {config.session_token, config.storage_class, config.http.user}) {
    if (value.empty() || IsHttpHeader("name", value)) continue;
    return Error{"the key's id, the session token or S3_STORAGE_CLASS holds a control character",
                 "remove it"};
  }
  for (const absl::string_view part : absl::StrSplit(uri.path, '/', absl::SkipEmpty()))
    config.prefix += std::string(part) + '/';
  TM_TRY(Locate(uri.authority, region, FirstOf({given("AWS_ENDPOINT"), OwnEndpoint(account)}),
                config));
  TM_ASSIGN(config.http.tls, TlsSettings::Read(uri, config.bucket_url));
  return config;
}

Status CheckAwsCredentialsStay(const Uri& uri) {
  const std::string endpoint = uri.Find("AWS_ENDPOINT").value_or("");
  if (!uri.scheme.ends_with("s3") || endpoint.empty() || HasKeys(uri)) return {};
  TM_ASSIGN(Settings account, ReadAccount(uri));
  const std::string own = OwnEndpoint(account);
  if (!own.empty() && ServerOfUrl(own) == ServerOfUrl(endpoint)) return {};
  return SqlError(sqlstate::kNoPrivilege,
                  "the server's AWS credentials go only to the endpoint that it names itself",
                  "give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the URI, or start the "
                  "server with that endpoint in AWS_ENDPOINT_URL");
}

}  // namespace tidemark
