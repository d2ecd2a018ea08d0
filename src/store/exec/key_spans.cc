#include "store/exec/key_spans.h"

#include <algorithm>

namespace tidemark::store {
namespace {

using sql::Expr;

// For each key column, the encoded values that it may have. A condition is a union of these.
using Box = std::vector<Span>;
using Boxes = std::vector<Box>;

constexpr size_t kProductMax = 100'000;

class Analysis {
 public:
  explicit Analysis(const Descriptor& table)
      : table_(table), whole_(table.key.size(), PrefixSpan("")) {}

  Boxes Of(const Expr& condition) const {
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
        for (const Expr& term : condition.args)
          std::ranges::move(Of(term), std::back_inserter(boxes));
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
  Boxes OfComparison(const Expr& comparison) const {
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
      Span& allowed = boxes.emplace_back(whole_)[place];
      if (!below) allowed.start = equal ? key : PrefixEnd(key);
      if (!above) allowed.end = equal ? PrefixEnd(key) : key;
    }
    return boxes;
  }

  // Either side alone is right too, if less narrow.
  static Boxes Intersect(Boxes left, const Boxes& right) {
    if (left.size() > 1 && right.size() > 1 && left.size() * right.size() > kProductMax)
      return left;
    Boxes both;
    for (const Box& first : left) {
      for (Box box : right) {
        bool is_empty = false;
        for (size_t place = 0; place < box.size(); ++place) {
          box[place] = {std::max(box[place].start, first[place].start),
                        std::min(box[place].end, first[place].end)};
          is_empty |= box[place].start >= box[place].end;
        }
        if (!is_empty) both.push_back(std::move(box));
      }
    }
    return both;
  }

  const Descriptor& table_;
  const Box whole_;
};

// The leading columns that have one value each, and then the bounds of the next.
Span SpanOf(const Box& box, std::string prefix) {
  for (const Span& allowed : box) {
    if (allowed.start.empty() || allowed.end != PrefixEnd(allowed.start)) {
      return {prefix + allowed.start, prefix + allowed.end};
    }
    prefix += allowed.start;
  }
  return PrefixSpan(prefix);
}

}  // namespace

std::vector<Span> KeySpans(const Descriptor& table, const Expr& condition) {
  std::vector<Span> spans;
  for (const Box& box : Analysis(table).Of(condition)) {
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
