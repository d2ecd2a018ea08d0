#pragma once

#include <string>
#include <string_view>

// Finds the secrets in a URI by its text alone, so that a mistyped one is covered too.
namespace tidemark {

// Returns `uri` with "redacted" for its password, an HTTP user, a webhook's path, and each
// parameter that is not known to be harmless.
std::string RedactUri(std::string_view written);
// Whether any part that RedactUri hides grants access. A certificate or a tuning parameter does
// not.
bool HoldsSecret(std::string_view uri);

}  // namespace tidemark
