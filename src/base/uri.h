#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tidemark {

// A sink's URI, split and percent-decoded. A plus sign does not stand for a space. Errors never
// quote a parameter's value.
struct Uri {
  std::string scheme;  // Lower case.
  std::string authority;
  std::string path;
  std::map<std::string, std::string, std::less<>> parameters;
  std::string text;  // The whole URI, as the user wrote it.

  static Result<Uri> Parse(std::string_view text);

  std::optional<std::string> Find(std::string_view name) const;
  // Reads a parameter that is "true" or "false". Returns `absent` if the URI lacks it.
  Result<bool> Flag(std::string_view name, bool absent) const;
  // The URI as written, without the parameters that have these names.
  std::string TextWithout(std::span<const std::string_view> names) const;
  // Refuses any parameter that is not `known`. A known name that ends in a dot is a prefix.
  Status CheckParameters(const std::vector<std::string_view>& known) const;
};

// Replaces each %XX in `text`. The error for a bad escape names `part`.
Result<std::string> PercentDecode(std::string_view text, std::string_view part);

}  // namespace tidemark
