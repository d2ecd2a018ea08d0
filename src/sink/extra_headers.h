#pragma once

#include <map>
#include <string>

#include "base/error.h"

namespace tidemark {

using Headers = std::map<std::string, std::string>;

// Reads the option extra_headers. An error quotes nothing from `text`.
Result<Headers> ReadExtraHeaders(const std::string& text);

}  // namespace tidemark
