#pragma once

#include <set>
#include <string>

#include "spec/stages.h"

// Which options go together, and with which sink.
namespace tidemark {

using OptionNames = std::set<std::string, std::less<>>;

// Checks the options that shape a message. `given` names the options that the user wrote.
Status CheckMessageOptions(const Options& options, const FeedEnds& ends, const OptionNames& given);
// Sets what the sink, the format and the envelope imply.
void ImplyMessageOptions(Options& options, const FeedEnds& ends, const OptionNames& given);

// What errors call a sink that takes rows.
std::string_view CopyNoun(const SinkTraits& sink);

Error Conflict(std::string_view option, std::string_view other);
// Refuses any of `names` that is given, as in conflict with `other`.
Status Exclude(const OptionNames& given, std::initializer_list<std::string_view> names,
               std::string_view other);

}  // namespace tidemark
