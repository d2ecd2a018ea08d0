#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

// Variables in a text: ${NAME} is read from the environment, and ${file:PATH} from a file.
namespace tidemark {

// How a variable's value is written into the text.
enum class Escaping : uint8_t {
  kNone,
  kUri,       // Percent-encoded in the user, the password and the parameters.
  kKeywords,  // For libpq's "keyword=value ...".
};

bool HasVariables(std::string_view text);
bool NamesFile(std::string_view text);

Result<std::string> Expand(std::string_view text, Escaping escaping);
// Leaves ${NAME} as it is.
Result<std::string> ExpandFiles(std::string_view text, Escaping escaping);
// Overwrites each ${file:PATH} with letters, so that the text can be parsed without the file.
std::string MaskFiles(std::string_view text);

// Returns the file's text, without a byte order mark and the line ends at its end.
Result<std::string> ReadSecretFile(const std::string& path);

}  // namespace tidemark
