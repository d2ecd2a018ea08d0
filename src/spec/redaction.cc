#include "spec/redaction.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "base/uri.h"

namespace tidemark {
namespace {

std::string SchemeOf(std::string_view uri) { return Lowercase(uri.substr(0, uri.find("://"))); }

// A URI whose :// is mistyped or missing may have its user anywhere.
size_t StartOfAuthority(std::string_view uri) {
  const size_t separator = uri.find("://");
  return separator == std::string_view::npos ? 0 : separator + 3;
}

bool IsWebhook(std::string_view uri) { return SchemeOf(uri).find("webhook") != std::string::npos; }

// Whether RedactUri shows the parameter's value. A webhook's parameters belong to its receiver, so
// any of them may be a secret.
bool IsShown(std::string_view parameter, std::string_view uri) {
  constexpr auto kHarmless = std::to_array<std::string_view>({"existing_rows",
                                                              "file_size",
                                                              "partition_format",
                                                              "aws_iam",
                                                              "sasl_aws_iam_role_arn",
                                                              "sasl_aws_iam_session_name",
                                                              "sasl_aws_region",
                                                              "sasl_enabled",
                                                              "sasl_handshake",
                                                              "sasl_mechanism",
                                                              "sasl_user",
                                                              "tls_enabled",
                                                              "topic_name",
                                                              "topic_prefix",
                                                              "mode",
                                                              "schema",
                                                              "shared",
                                                              "sslmode",
                                                              "timeout",
                                                              "AUTH",
                                                              "AWS_PROFILE",
                                                              "AWS_REGION",
                                                              "S3_STORAGE_CLASS",
                                                              "client_id",
                                                              "expire_after",
                                                              "format_version",
                                                              "namespace_prefix",
                                                              "scope",
                                                              "sigv4_service",
                                                              "warehouse"});
  return parameter == "insecure_tls_skip_verify" ||
         (!IsWebhook(uri) && std::ranges::count(kHarmless, parameter) != 0);
}

// Redacts `location`, which is a URI without its parameters. Over HTTP the user's name is often a
// token, and so is a webhook's path.
std::string RedactLocation(std::string location) {
  const size_t start = StartOfAuthority(location);
  const size_t slash = location.find('/', start);
  const size_t colon = location.find(':', start);
  const size_t at = location.rfind('@');
  if (SchemeOf(location).find("http") != std::string::npos) {
    // libcurl ends the user and the password at the last @ before the path.
    const size_t user_end = location.rfind('@', slash);
    if (IsWebhook(location) && slash < location.size() - 1) {
      location.replace(slash + 1, std::string::npos, "redacted");
    }
    if (user_end != std::string::npos) return location.replace(start, user_end - start, "redacted");
    if (IsWebhook(location)) return location;
  }
  // The password may hold a slash that was not escaped.
  if (at != std::string::npos && colon < at && colon < slash) {
    location.replace(colon + 1, at - colon - 1, "redacted");
  }
  return location;
}

// Shortens each ${file:PATH} to ${file}, since PATH would pass for the URI's own path. Leaves a
// reference alone if it is not closed, since it may then be part of a password.
std::string WithoutPathsOfFiles(std::string uri) {
  constexpr std::string_view kOpening = "${file:";
  for (size_t start = 0; (start = uri.find(kOpening, start)) != std::string::npos; ++start) {
    const size_t end = uri.find_first_of("}@?&", start);
    if (end != std::string::npos && uri[end] == '}') uri.replace(start, end - start, "${file");
  }
  return uri;
}

// Whether a webhook's path may hold a token. A path of short words in lower case is taken for a
// plain address.
bool MayBeToken(const std::string& path) {
  const auto is_long = [](std::string_view word) { return word.size() >= 16; };
  return Lowercase(path) != path || std::ranges::any_of(Split(path, '/'), is_long);
}

}  // namespace

std::string RedactUri(std::string_view written) {
  const std::string shortened = WithoutPathsOfFiles(std::string(written));
  const std::string_view uri = shortened;
  const size_t query = std::min(uri.find('?'), uri.size());
  std::string redacted = RedactLocation(std::string(uri.substr(0, query)));
  char separator = '?';
  for (const std::string_view pair : Split(uri.substr(std::min(query + 1, uri.size())), '&')) {
    if (pair.empty()) continue;
    const std::string_view name = pair.substr(0, pair.find('='));
    redacted += std::exchange(separator, '&');
    if (name == pair) {
      redacted += "redacted";
    } else {
      redacted += IsShown(name, uri) ? pair : std::string(name) + "=redacted";
    }
  }
  return redacted;
}

bool HoldsSecret(std::string_view uri) {
  const size_t query = std::min(uri.find('?'), uri.size());
  std::string location(uri.substr(0, query));
  const size_t slash = location.find('/', StartOfAuthority(location));
  if (IsWebhook(uri) && slash != std::string::npos && !MayBeToken(location.substr(slash))) {
    location.resize(slash);
  }
  const auto is_secret = [&](std::string_view pair) {
    const std::string name =
        Lowercase(PercentDecode(pair.substr(0, pair.find('=')), "").value_or(""));
    if (name == "ca_cert" || name == "client_cert" || name == "token_url" || IsShown(name, uri))
      return false;
    const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
    return IsWebhook(uri) ||
           std::ranges::any_of(std::array{"password", "secret", "token", "key", "config"}, has);
  };
  return RedactLocation(location) != location ||
         std::ranges::any_of(Split(uri.substr(std::min(query + 1, uri.size())), '&'), is_secret);
}

}  // namespace tidemark
