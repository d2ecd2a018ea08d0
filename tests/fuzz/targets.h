#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tidemark {

// It may refuse any input, and aborts only on a bug. Returns whether it has taken this one.
using FuzzTarget = bool (*)(std::string_view input);

// By the name of its directory in corpus/.
const std::map<std::string, FuzzTarget>& FuzzTargets();

// Takes the first byte, a digit or a letter, which chooses among a target's ways.
size_t TakeChoice(std::string_view& input, size_t ways);

bool FuzzConnector(std::string_view input);
bool FuzzIceberg(std::string_view input);
bool FuzzRecords(std::string_view input);
bool FuzzSettings(std::string_view input);

}  // namespace tidemark
