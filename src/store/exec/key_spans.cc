#include "store/exec/key_spans.h"

#include <algorithm>

namespace tidemark::store {
namespace {

using sql::Expr;

// The encoded values that one key column may have.
struct Bounds {
  Span span = PrefixSpan("");
  // Whether the column has exactly one value, which is then `span.start`. The span alone cannot
  // tell: (255, 511] looks like one value.
  bool is_one_value = false;

  bool is_whole() const { return span.start.empty() && span.end == PrefixSpan("").end; }
};

// Bounds for each key column. A condition is a union of these.
using Box = std::vector<Bounds>;
using Boxes = std::vector<Box>;

size_t BoxBytes(const Box& box) {
  size_t bytes = sizeof(Box);
  for (const Bounds& bounds : box) {
    bytes += sizeof bounds + bounds.span.start.size() + bounds.span.end.size();
  }
  return bytes;
}

// Finds the bounds that a condition puts on the key columns. Bounds that are too wide are still
// correct, so the finder widens them when its budget of work runs out.
class KeyBoundsFinder {
 public:
  explicit KeyBoundsFinder(const Descriptor& table) : table_(table), whole_(table.key.size()) {}

  Boxes Of(const Expr& condition) {
    switch (condition.kind) {
      case Expr::Kind::kConstant:
        return condition.constant.is_true() ? Boxes{whole_} : Boxes{};
      case Expr::Kind::kAnd: {
        Boxes boxes{whole_};
        for (const Expr& term : condition.args) boxes = Intersect(std::move(boxes), Of(term));
        return boxes;
      }
      case Expr::Kind::kOr: {
        Boxes boxes;
        for (const Expr& term : condition.args) {
          Boxes more = Of(term);
          if (IsWhole(more)) return more;
          std::ranges::move(more, std::back_inserter(boxes));
        }
        return boxes;
      }
      case Expr::Kind::kCompare:
      case Expr::Kind::kAny:
        return OfComparison(condition);
      default:
        return {whole_};
    }
  }

 private:
  static bool IsWhole(const Boxes& boxes) {
    return boxes.size() == 1 && std::ranges::all_of(boxes.front(), &Bounds::is_whole);
  }

  bool Spend(size_t bytes) {
    if (bytes > bytes_left_) return false;
    bytes_left_ -= bytes;
    return true;
  }

  Boxes OfComparison(const Expr& comparison) {
    const bool is_any = comparison.kind == Expr::Kind::kAny;
    const bool swapped = !is_any && comparison.args[0].is_constant();
    const Expr& column = comparison.args[swapped ? 1 : 0];
    const Expr& other = comparison.args[swapped ? 0 : 1];
    const size_t place = std::ranges::find(table_.key, column.slot) - table_.key.begin();
    if (column.kind != Expr::Kind::kColumn || place == table_.key.size() || !other.is_constant()) {
      return {whole_};
    }
    const bool below = (comparison.accepts & (swapped ? sql::kGreater : sql::kLess)) != 0;
    const bool above = (comparison.accepts & (swapped ? sql::kLess : sql::kGreater)) != 0;
    const bool equal = (comparison.accepts & sql::kEqual) != 0;
    const bool is_list = is_any && !other.constant.is_null();
    Boxes boxes;
    for (const sql::Value& value :
         is_list ? std::span(other.constant.array()) : std::span(&other.constant, 1)) {
      if (value.is_null()) continue;
      std::string key;
      AppendKey(value, column.type, key);
      Bounds& allowed = boxes.emplace_back(whole_)[place];
      if (!below) allowed.span.start = equal ? key : PrefixEnd(key);
      if (!above) allowed.span.end = equal ? PrefixEnd(key) : key;
      allowed.is_one_value = !below && !above;
      if (!Spend(BoxBytes(boxes.back()))) return {whole_};
    }
    return boxes;
  }

  Boxes Intersect(Boxes left, Boxes right) {
    if (IsWhole(left)) return right;
    if (IsWhole(right)) return left;
    size_t bytes = 0;
    for (const Box& box : left) bytes += BoxBytes(box) * right.size();
    for (const Box& box : right) bytes += BoxBytes(box) * left.size();
    if (!Spend(bytes)) {
      bytes_left_ = 0;  // Give up for good, since even measuring the boxes takes time.
      return left;
    }
    Boxes both;
    for (const Box& first : left) {
      for (Box box : right) {
        bool is_empty = false;
        for (size_t place = 0; place < box.size(); ++place) {
          Span& span = box[place].span;
          span = {std::max(span.start, first[place].span.start),
                  std::min(span.end, first[place].span.end)};
          box[place].is_one_value |= first[place].is_one_value;
          is_empty |= span.start >= span.end;
        }
        if (!is_empty) both.push_back(std::move(box));
      }
    }
    return both;
  }

  const Descriptor& table_;
  const Box whole_;
  size_t bytes_left_ = 128 * kMiB;
};

// The span of a box: the leading columns that have one value each, and then the bounds of the next
// column.
Span SpanOf(const Box& box, std::string prefix) {
  for (const auto& [span, is_one_value] : box) {
    if (!is_one_value) return {prefix + span.start, prefix + span.end};
    prefix += span.start;
  }
  return PrefixSpan(prefix);
}

}  // namespace

std::vector<Span> KeySpans(const Descriptor& table, const Expr& condition) {
  std::vector<Span> spans;
  for (const Box& box : KeyBoundsFinder(table).Of(condition)) {
    spans.push_back(SpanOf(box, StoragePrefix(table.storage_id)));
  }
  std::ranges::sort(spans, {}, &Span::start);
  std::vector<Span> merged;
  for (Span& span : spans) {
    if (merged.empty() || span.start > merged.back().end) {
      merged.push_back(std::move(span));
    } else {
      merged.back().end = std::max(merged.back().end, span.end);
    }
  }
  return merged;
}

}  // namespace tidemark::store
