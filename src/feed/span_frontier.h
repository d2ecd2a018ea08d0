#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/span.h"

namespace tidemark {

// Tracks the resolved timestamp of every part of one span. All start at zero. For one thread.
class SpanFrontier {
 public:
  explicit SpanFrontier(Span watched);

  // Raises the part of `resolved.span` that is watched. Nothing ever moves back.
  void Forward(const ResolvedSpan& resolved);

  // The lowest timestamp of any part.
  Timestamp Frontier() const;
  // The parts above the frontier, in key order, with equal neighbours joined.
  std::vector<ResolvedSpan> Ahead() const;

 private:
  using Parts = std::map<std::string, Timestamp>;

  Parts::iterator SplitAt(const std::string& key);

  Span watched_;
  Parts parts_;  // By start key. Each part ends where the next begins.
};

}  // namespace tidemark
