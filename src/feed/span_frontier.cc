#include "feed/span_frontier.h"

#include <algorithm>

namespace tidemark {

SpanFrontier::SpanFrontier(Span watched)
    : watched_(std::move(watched)), parts_{{watched_.start, {}}} {}

void SpanFrontier::Forward(const ResolvedSpan& resolved) {
  const std::string& start = std::max(resolved.span.start, watched_.start);
  const std::string& end = std::min(resolved.span.end, watched_.end);
  if (start >= end) return;
  const auto first = SplitAt(start);
  const auto past = SplitAt(end);
  for (auto part = first; part != past; ++part) {
    part->second = std::max(part->second, resolved.timestamp);
  }
  for (auto part = first; part != parts_.end() && part->first <= end;) {
    const bool joins = part != parts_.begin() && std::prev(part)->second == part->second;
    part = joins ? parts_.erase(part) : std::next(part);
  }
}

Timestamp SpanFrontier::Frontier() const {
  return std::ranges::min_element(parts_, {}, &Parts::value_type::second)->second;
}

std::vector<ResolvedSpan> SpanFrontier::Ahead() const {
  const Timestamp frontier = Frontier();
  std::vector<ResolvedSpan> ahead;
  for (auto part = parts_.begin(); part != parts_.end(); ++part) {
    if (part->second == frontier) continue;
    const auto next = std::next(part);
    ahead.push_back(
        {{part->first, next == parts_.end() ? watched_.end : next->first}, part->second});
  }
  return ahead;
}

SpanFrontier::Parts::iterator SpanFrontier::SplitAt(const std::string& key) {
  if (key == watched_.end) return parts_.end();
  return parts_.emplace(key, std::prev(parts_.upper_bound(key))->second).first;
}

}  // namespace tidemark
