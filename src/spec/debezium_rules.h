#pragma once

#include "spec/option_rules.h"

// How the options of Debezium's envelopes go together, and what they imply.
namespace tidemark {

// Also refuses those options in any other envelope.
Status CheckDebeziumOptions(const Options& options, const FeedEnds& ends, const OptionNames& given);
void ImplyDebeziumOptions(Options& options, const FeedEnds& ends, const OptionNames& given);

}  // namespace tidemark
