#include "base/uri.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"

namespace tidemark {
namespace {

Result<std::string> PercentDecode(std::string_view text, std::string_view part) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      decoded += text[at];
      continue;
    }
    const auto byte = ParseNumber<uint8_t>(text.substr(at + 1, 2), 16);
    if (!byte || *byte == 0 || at + 2 >= text.size()) {
      return Error{fmt::format("the URI has a bad percent escape in {}", part),
                   "write a percent sign as %25"};
    }
    decoded += static_cast<char>(*byte);
    at += 2;
  }
  return decoded;
}

Status ParseParameters(std::string_view query, Uri& uri) {
  for (const std::string_view pair : Split(query, '&')) {
    if (pair.empty()) continue;
    const size_t equals = pair.find('=');
    if (equals == std::string_view::npos) {
      // The error does not quote the text, which may be the rest of a password that holds an
      // ampersand.
      return Error{"the URI has a parameter with no value",
                   "write name=value, and an ampersand inside a value as %26"};
    }
    TM_ASSIGN(const std::string name, PercentDecode(pair.substr(0, equals), "a parameter's name"));
    TM_ASSIGN(std::string value, PercentDecode(pair.substr(equals + 1), name));
    if (!uri.parameters.emplace(name, std::move(value)).second) {
      return Error{fmt::format("the URI sets {} twice", name), "keep one of them"};
    }
  }
  return {};
}

std::string SchemeOf(std::string_view uri) { return Lowercase(uri.substr(0, uri.find("://"))); }

bool IsWebhook(std::string_view uri) { return SchemeOf(uri).find("webhook") != std::string::npos; }

// Whether RedactUri shows the parameter's value. A webhook's parameters belong to its receiver, so
// any of them may be a secret.
bool IsShown(std::string_view parameter, std::string_view uri) {
  constexpr auto kHarmless = std::to_array<std::string_view>(
      {"existing_rows", "file_size", "partition_format", "sasl_enabled", "sasl_handshake",
       "sasl_mechanism", "sasl_user", "tls_enabled", "topic_name", "topic_prefix", "mode", "shared",
       "sslmode", "timeout", "AUTH", "AWS_PROFILE", "AWS_REGION", "S3_STORAGE_CLASS"});
  return parameter == "insecure_tls_skip_verify" ||
         (!IsWebhook(uri) && std::ranges::count(kHarmless, parameter) != 0);
}

// Redacts `location`, which is a URI without its parameters. Over HTTP the user's name is often a
// token, and so is a webhook's path.
std::string RedactLocation(std::string location) {
  const size_t start = std::min(location.find("://"), location.size()) + 3;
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

// Whether a webhook's path may hold a token. A path of short words in lower case is taken for a
// plain address.
bool MayBeToken(const std::string& path) {
  const auto is_long = [](std::string_view word) { return word.size() >= 16; };
  return Lowercase(path) != path || std::ranges::any_of(Split(path, '/'), is_long);
}

}  // namespace

Result<Uri> Uri::Parse(std::string_view text) {
  const std::string scheme = Lowercase(text.substr(0, text.find("://")));
  if (scheme.empty() || scheme.size() == text.size() ||
      scheme.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.") != std::string::npos) {
    return Error{"a sink must be a URI",
                 "write it like 'kafka://host:9092' or 'file:///var/lib/feed'"};
  }
  Uri uri{.scheme = scheme, .text = std::string(text)};
  text.remove_prefix(scheme.size() + 3);
  const std::string_view location = text.substr(0, text.find('?'));
  const std::string_view authority = location.substr(0, location.find('/'));

  TM_ASSIGN(uri.authority, PercentDecode(authority, "its host"));
  TM_ASSIGN(uri.path, PercentDecode(location.substr(authority.size()), "its path"));
  if (location.size() < text.size()) TM_TRY(ParseParameters(text.substr(location.size() + 1), uri));
  return uri;
}

std::string RedactUri(std::string_view uri) {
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
  const size_t slash = location.find('/', std::min(location.find("://"), location.size()) + 3);
  if (IsWebhook(uri) && slash != std::string::npos && !MayBeToken(location.substr(slash))) {
    location.resize(slash);
  }
  const auto is_secret = [&](std::string_view pair) {
    const std::string name =
        Lowercase(PercentDecode(pair.substr(0, pair.find('=')), "").value_or(""));
    if (name == "ca_cert" || name == "client_cert" || IsShown(name, uri)) return false;
    const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
    return IsWebhook(uri) ||
           std::ranges::any_of(std::array{"password", "secret", "token", "key", "config"}, has);
  };
  return RedactLocation(location) != location ||
         std::ranges::any_of(Split(uri.substr(std::min(query + 1, uri.size())), '&'), is_secret);
}

std::optional<std::string> Uri::Find(std::string_view name) const {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return std::nullopt;
  return found->second;
}

std::string Uri::TextWithout(std::span<const std::string_view> names) const {
  std::string kept = text.substr(0, text.find('?'));
  char separator = '?';
  for (const std::string_view pair :
       Split(std::string_view(text).substr(std::min(kept.size() + 1, text.size())), '&')) {
    const std::string name = PercentDecode(pair.substr(0, pair.find('=')), "").value_or("");
    if (name.empty() || std::ranges::count(names, name) != 0) continue;
    kept.append(1, std::exchange(separator, '&')).append(pair);
  }
  return kept;
}

Result<bool> Uri::Flag(std::string_view name, bool absent) const {
  const auto value = Find(name);
  if (!value) return absent;
  const std::string word = Lowercase(*value);
  if (word == "true" || word == "1") return true;
  if (word == "false" || word == "0") return false;
  return Error{fmt::format("the sink parameter {} is neither true nor false", name),
               fmt::format("write {0}=true or {0}=false", name)};
}

Status Uri::CheckParameters(const std::vector<std::string_view>& known) const {
  for (const auto& parameter : parameters) {
    const std::string& name = parameter.first;
    if (std::ranges::any_of(known, [&](std::string_view candidate) {
          return candidate.ends_with('.') ? name.starts_with(candidate) : name == candidate;
        })) {
      continue;
    }
    return Error{fmt::format("a {}:// URI has no parameter {}", scheme, Abbreviate(name, 60)),
                 known.empty() ? "remove it: this sink takes none"
                               : fmt::format("did you mean {}?", Nearest(name, known))};
  }
  return {};
}

}  // namespace tidemark
