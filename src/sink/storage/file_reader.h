#pragma once

#include <functional>
#include <string_view>

#include "base/error.h"

namespace tidemark {

// Gives a file's next bytes, which last until the next call. None at its end.
using ReadChunk = std::function<Result<std::string_view>()>;
using OnValue = std::function<Status(std::string_view json)>;

// Passes on each record of a data file, whose name says how it is written. Damage is an error of
// the kind kUnfitRow.
Status ReadRecords(std::string_view name, const ReadChunk& read, const OnValue& on_value);

}  // namespace tidemark
