#include "sink/storage/s3_config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/http.h"
#include "base/text.h"
#include "sink/storage/storage_sink.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace {

// Whether `text` is not empty, and has only lower-case letters, digits and characters of `also`.
bool IsMadeOf(std::string_view text, std::string_view also) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return absl::ascii_islower(c) || absl::ascii_isdigit(c) ||
           also.find(c) != std::string_view::npos;
  });
}

// Sets the name and the bucket URL of `config`. An empty `endpoint` means Amazon's own, or
// Google's.
Status Locate(const std::string& bucket, std::string endpoint, S3Config& config) {
  const std::string& region = config.account.region;
  if (!IsMadeOf(absl::AsciiStrToLower(bucket), ".-_")) {
    return Error{"the bucket's name is not valid",
                 "write s3://bucket/directory?AWS_REGION=eu-west-1, with any keys as parameters"};
  }
  config.name = fmt::format("{}://{}/{}", config.is_google ? "gs" : "s3", bucket, config.prefix);
  if (endpoint.empty() && config.is_google) {
    config.bucket_url = "https://storage.googleapis.com/" + bucket;
    return {};
  }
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

// Google's service speaks S3's protocol to those who have HMAC keys. Nothing of this process's own
// AWS settings is meant for it.
Result<aws::Account> ReadGoogleAccount(Uri uri) {
  if (!aws::Account::HasKeys(uri) || uri.Find("CREDENTIALS") || uri.Find("BEARER_TOKEN") ||
      uri.Find("ASSUME_ROLE")) {
    return Error{"Tidemark signs in to gs:// only with an HMAC key",
                 "create one with gcloud storage hmac create, and give it alone, as "
                 "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"};
  }
  uri.parameters.emplace("AWS_REGION", "auto");
  return aws::Account::Read(uri);
}

}  // namespace

std::vector<std::string_view> S3Config::Parameters() {
  std::vector<std::string_view> names{"AWS_ENDPOINT", "S3_STORAGE_CLASS"};
  names.insert(names.end(), aws::Account::kParameters.begin(), aws::Account::kParameters.end());
  return names;
}

Result<S3Config> S3Config::Read(const Uri& uri) {
  S3Config config{.storage_class = uri.Find("S3_STORAGE_CLASS").value_or(""),
                  .is_google = uri.scheme.ends_with("gs")};
  TM_ASSIGN(config.account, config.is_google ? ReadGoogleAccount(uri) : aws::Account::Read(uri));
  std::vector<std::string_view> known = Parameters();
  known.insert(known.end(), TlsSettings::kParameters.begin(), TlsSettings::kParameters.end());
  TM_TRY(CheckStorageParameters(uri, known));
  if (!config.storage_class.empty() && !IsHttpHeader("name", config.storage_class))
    return Error{"S3_STORAGE_CLASS holds a control character", "remove it"};
  for (const absl::string_view part : absl::StrSplit(uri.path, '/', absl::SkipEmpty()))
    config.prefix += std::string(part) + '/';
  std::string endpoint = uri.Find("AWS_ENDPOINT").value_or("");
  if (endpoint.empty() && !config.is_google) {
    TM_ASSIGN(endpoint, config.account.EndpointOf("S3"));
  }
  TM_TRY(Locate(uri.authority, std::move(endpoint), config));
  TM_ASSIGN(config.tls, TlsSettings::Read(uri, config.bucket_url));
  return config;
}

bool NamesBucket(const Uri& uri) {
  return uri.scheme.ends_with("s3") || uri.scheme.ends_with("gs");
}

Status CheckAwsCredentialsStay(const Uri& uri) {
  const std::string endpoint = uri.Find("AWS_ENDPOINT").value_or("");
  if (!uri.scheme.ends_with("s3") || endpoint.empty() || aws::Account::HasKeys(uri)) return {};
  TM_ASSIGN(const aws::Account account, aws::Account::Read(uri));
  TM_ASSIGN(const std::string own, account.EndpointOf("S3"));
  if (!own.empty() && ServerOfUrl(own) == ServerOfUrl(endpoint)) return {};
  return SqlError(sqlstate::kNoPrivilege,
                  "the server's AWS credentials go only to the endpoint that it names itself",
                  "give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the URI, or start the "
                  "server with that endpoint in AWS_ENDPOINT_URL");
}

}  // namespace tidemark
