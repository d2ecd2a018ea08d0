#pragma once

#include <string>

#include "base/timestamp.h"

namespace tidemark {

// A slice of what a feed watches: the keys in [start, end), compared bytewise. Each source gives
// the keys their meaning.
struct Span {
  std::string start;
  std::string end;

  bool operator==(const Span&) const = default;
};

// Every change in `span` at or below `timestamp` has been yielded.
struct ResolvedSpan {
  Span span;
  Timestamp timestamp;

  bool operator==(const ResolvedSpan&) const = default;
};

}  // namespace tidemark
