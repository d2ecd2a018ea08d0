#include "columnar/value_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <mutex>
#include <set>

#include "base/log.h"
#include "base/text.h"
#include "columnar/schema.h"
#include "row/literal.h"

namespace tidemark::columnar {
namespace {

template <typename Real>
std::optional<Real> ReadReal(std::string_view text) {
  Real number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data(), end, number);
  return problem == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

template <typename Number, typename Given>
bool AppendIfAny(const std::optional<Given>& number, Bytes& out) {
  if (number) AppendPresent(static_cast<Number>(*number), out);
  return number.has_value();
}

bool AppendUuid(std::string_view text, Bytes& out) {
  constexpr size_t kUuidChars = 36;
  if (text.size() != kUuidChars) return false;
  const auto nibble = [](char digit) { return (digit & 0xF) + 9 * (digit >> 6); };
  char* to = out.Room(1 + FixedBytes(Kind::kUuid));
  *to++ = kPresent;
  for (const size_t at : {0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34})
    *to++ = static_cast<char>(nibble(text[at]) * 16 + nibble(text[at + 1]));
  out.Advance(1 + FixedBytes(Kind::kUuid));
  return true;
}

// Fills in the Size of the value that starts at `start`.
void SetSize(size_t start, size_t count, Bytes& out) {
  const auto size = static_cast<Size>(count);
  std::memcpy(out.data() + start + 1, &size, sizeof size);
}

void WarnOfInfinity(const std::string& label) {
  static std::mutex mutex;
  static std::set<std::string> warned;
  const std::scoped_lock lock(mutex);
  if (!warned.insert(label).second) return;
  LogWarning("{} has an infinity, which Parquet holds as its type's highest or lowest number",
             label);
}

}  // namespace

ValueWriter::ValueWriter(const Column& column, const Field& field, const std::string& table)
    : ValueWriter(column.type, field, table + "." + column.name) {
  is_single_ = FieldOf(column).kind == Kind::kFloat;
}

ValueWriter::ValueWriter(const Type& type, const Field& field, std::string label)
    : kind_(field.kind),
      delimiter_(type.delimiter),
      precision_(field.precision),
      scale_(field.scale),
      label_(std::move(label)),
      members_(field.children.size()) {
  for (size_t place = 0; place < field.children.size(); ++place)
    children_.push_back(ValueWriter(type.members[place], field.children[place], label_));
}

bool ValueWriter::AppendText(std::string_view text, Bytes& out) {
  switch (kind_) {
    case Kind::kString:
      AppendString(text, out);
      return true;
    case Kind::kInt:
      AppendPresent(static_cast<int32_t>(text_forms::ReadInteger(text)), out);
      return true;
    case Kind::kLong:
      AppendPresent(text_forms::ReadInteger(text), out);
      return true;
    case Kind::kBoolean:
      AppendPresent(text.starts_with('t'), out);
      return true;
    case Kind::kFloat:
      return AppendIfAny<float>(ReadReal<float>(text), out);
    case Kind::kDouble:
      return is_single_ ? AppendIfAny<double>(ReadReal<float>(text), out)
                        : AppendIfAny<double>(ReadReal<double>(text), out);
    case Kind::kDecimal:
      return AppendDecimal(text, out);
    case Kind::kDate: {
      const auto moment = text_forms::ReadMoment(text);
      if (moment) AppendPresent(static_cast<int32_t>(moment->UnixDays()), out);
      return moment || AppendInfinity<int32_t>(text, out);
    }
    case Kind::kTime: {
      const auto micros = static_cast<int64_t>(text_forms::TakeClock(text));
      AppendPresent(micros, out);
      return micros < text_forms::kMicrosPerDay;
    }
    case Kind::kTimestamp:
    case Kind::kTimestampTz: {
      const auto micros = micros_.Read(text);
      if (micros == INT64_MAX) return false;  // That number stands for infinity.
      return AppendIfAny<int64_t>(micros, out) || AppendInfinity<int64_t>(text, out);
    }
    case Kind::kUuid:
      return AppendUuid(text, out);
    case Kind::kBinary: {
      const size_t start = out.size();
      AppendPresent(Size{0}, out);
      text_forms::AppendBytea(text, out);
      SetSize(start, out.size() - start - 1 - sizeof(Size), out);
      return true;
    }
    case Kind::kList:
      return AppendList(text, out);
    case Kind::kStruct:
      break;
  }
  return AppendStruct(text, out);
}

// No finite value has these numbers, and DuckDB reads them as infinities.
template <typename Number>
bool ValueWriter::AppendInfinity(std::string_view text, Bytes& out) {
  if (!text.ends_with("infinity")) return false;
  if (!label_.empty()) WarnOfInfinity(std::exchange(label_, {}));
  constexpr Number kHighest = std::numeric_limits<Number>::max();
  AppendPresent<Number>(text.starts_with('-') ? -kHighest : kHighest, out);
  return true;
}

bool ValueWriter::AppendDecimal(std::string_view text, Bytes& out) const {
  if (!text_forms::IsFinite(text)) return false;
  const bool is_negative = ConsumePrefix(text, "-");
  while (text.starts_with('0')) text.remove_prefix(1);
  const size_t point = std::ranges::find(text, '.') - text.begin();
  const size_t end = point + 1 + scale_;
  if (std::cmp_greater(point, precision_ - scale_) ||
      (end < text.size() && text.find_first_not_of('0', end) != std::string_view::npos))
    return false;
  const auto unscaled = [&](auto number) {
    for (size_t at = 0; at < point; ++at) number = number * 10 + (text[at] - '0');
    for (size_t at = point + 1; at < end; ++at)
      number = number * 10 + (at < text.size() ? text[at] - '0' : 0);
    return number;
  };
  const Int128 number = precision_ <= 18 ? unscaled(int64_t{0}) : unscaled(Int128{0});
  AppendPresent(is_negative ? -number : number, out);
  return true;
}

// A list has one dimension, and no bounds.
bool ValueWriter::AppendList(std::string_view text, Bytes& out) {
  using Token = ArrayReader::Token;
  if (text.starts_with('[')) return false;
  const size_t start = out.size();
  AppendPresent(Size{0}, out);
  ArrayReader reader(text, delimiter_, scratch_);
  if (reader.Next() != Token::kOpen) return false;
  size_t count = 0;
  Token token = reader.Next();
  for (; token == Token::kElement; token = reader.Next(), ++count) {
    if (!children_.front().Append(reader.element(), out)) return false;
  }
  SetSize(start, count, out);
  return token == Token::kClose;
}

bool ValueWriter::AppendStruct(std::string_view text, Bytes& out) {
  if (!SplitComposite(text, members_, scratch_)) return false;
  out.Append(kPresent);
  for (size_t place = 0; place < children_.size(); ++place) {
    if (!children_[place].Append(members_[place], out)) return false;
  }
  return true;
}

Error NoFormFor(const Column& column, const Cell& cell, std::string_view format,
                std::string remedy) {
  return {fmt::format("{} has no form for '{}' in the column {}, of type {}", format,
                      Abbreviate(cell.text, 60), column.name, column.type.name),
          std::move(remedy), Retry::kAfterRemedy, ErrorKind::kUnfitRow};
}

}  // namespace tidemark::columnar
