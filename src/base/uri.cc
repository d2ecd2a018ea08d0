#include "base/uri.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace tidemark {
namespace {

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

}  // namespace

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

Result<Uri> Uri::Parse(std::string_view text) {
  const std::string scheme = Lowercase(text.substr(0, text.find("://")));
  if (scheme.empty() || scheme.size() == text.size() ||
      scheme.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.") != std::string::npos) {
    return Error{"a sink must be a URI",
                 "write it like 'kafka://host:9092', or for files 'nodelocal://1/PATH'"};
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
