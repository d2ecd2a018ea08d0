#include "encode/avro/value.h"

#include <fmt/format.h>

#include <bit>
#include <charconv>

#include "base/text.h"
#include "base/varint.h"
#include "row/literal.h"

namespace tidemark {
namespace {

using text_forms::kMicrosPerSecond;

bool WriteIfRead(std::optional<int64_t> value, Bytes& out) {
  if (value) AppendZigZag(*value, out);
  return value.has_value();
}

bool WriteDouble(std::string_view text, Bytes& out) {
  static_assert(std::endian::native == std::endian::little);
  double value = 0;
  const char* end = text.data() + text.size();
  const bool is_whole = std::from_chars(text.data(), end, value).ptr == end;
  out.Append({reinterpret_cast<const char*>(&value), sizeof value});
  return is_whole;
}

// Writes an interval in PostgreSQL's iso_8601 style: "P1Y2M-3DT4H5M6.5S".
void WriteInterval(std::string_view text, Bytes& out) {
  const auto interval = text_forms::ReadInterval(text);
  if (!interval) return AppendSized(text, out);
  fmt::memory_buffer iso;
  const auto part = [&](int64_t count, char unit) {
    if (count != 0) fmt::format_to(std::back_inserter(iso), "{}{}", count, unit);
  };
  iso.push_back('P');
  part(interval->months / 12, 'Y');
  part(interval->months % 12, 'M');
  part(interval->days, 'D');
  const bool is_zero = iso.size() == 1 && interval->micros == 0;
  if (interval->micros != 0 || is_zero) iso.push_back('T');
  const int64_t minutes = interval->micros / (60 * kMicrosPerSecond);
  part(minutes / 60, 'H');
  part(minutes % 60, 'M');
  if (const int64_t micros = interval->micros % (60 * kMicrosPerSecond); micros != 0 || is_zero) {
    fmt::format_to(std::back_inserter(iso), "{}{}.{:06}", micros < 0 ? "-" : "",
                   std::abs(micros) / kMicrosPerSecond, std::abs(micros) % kMicrosPerSecond);
    const std::string_view whole(iso.data(), iso.size());
    const size_t last = whole.find_last_not_of('0');
    iso.resize(whole[last] == '.' ? last : last + 1);
    iso.push_back('S');
  }
  AppendSized({iso.data(), iso.size()}, out);
}

// Writes a bit string as an array of longs: first how many bits the last word uses, and then the
// words, each filled from its top bit.
void WriteBits(std::string_view text, Bytes& out) {
  AppendZigZag(static_cast<int64_t>(1 + (text.size() + 63) / 64), out);
  AppendZigZag(static_cast<int64_t>(text.empty() ? 0 : (text.size() - 1) % 64 + 1), out);
  for (size_t at = 0; at < text.size(); at += 64) {
    const std::string_view bits = text.substr(at, 64);
    const uint64_t word = ParseNumber<uint64_t>(bits, 2).value_or(0) << (64 - bits.size());
    AppendZigZag(static_cast<int64_t>(word), out);
  }
  out.Append('\0');
}

}  // namespace

AvroValueWriter::AvroValueWriter(const Type& type)
    : kind_(type.kind),
      delimiter_(type.delimiter),
      limits_(type.decimal_limits().value_or(DecimalLimits{})) {
  // Avro's decimal needs a precision, and a scale between zero and the precision. Any other numeric
  // is written as text.
  if (kind_ == TypeKind::kNumeric &&
      (limits_.precision == 0 || limits_.scale < 0 || limits_.scale > limits_.precision)) {
    kind_ = TypeKind::kText;
  }
  if (kind_ == TypeKind::kArray) element_.emplace_back(type.members.front());
}

std::string AvroValueWriter::Schema() const {
  switch (kind_) {
    case TypeKind::kBool:
      return R"(["null","boolean"])";
    case TypeKind::kInteger:
      return R"(["null","long"])";
    case TypeKind::kFloat:
      return R"(["null","double"])";
    case TypeKind::kNumeric:
      return fmt::format(
          R"(["null",{{"type":"bytes","logicalType":"decimal","precision":{},"scale":{}}},"string"])",
          limits_.precision, limits_.scale);
    case TypeKind::kBytes:
      return R"(["null","bytes"])";
    case TypeKind::kDate:
      return R"(["null",{"type":"int","logicalType":"date"}])";
    case TypeKind::kTime:
      return R"(["null",{"type":"long","logicalType":"time-micros"}])";
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:
      return R"(["null",{"type":"long","logicalType":"timestamp-micros"}])";
    case TypeKind::kBits:
      return R"(["null",{"type":"array","items":"long"}])";
    case TypeKind::kArray:
      return fmt::format(R"(["null",{{"type":"array","items":{}}}])", element_[0].Schema());
    default:
      return R"(["null","string"])";
  }
}

bool AvroValueWriter::WriteText(std::string_view text, Bytes& out) {
  switch (kind_) {
    case TypeKind::kBool:
      out.Append(text == "t" ? '\1' : '\0');
      break;
    case TypeKind::kFloat:
      return WriteDouble(text, out);
    case TypeKind::kNumeric:
      WriteDecimal(text, out);
      break;
    case TypeKind::kBytes:
      AppendZigZag(static_cast<int64_t>(text.size() / 2) - 1, out);
      text_forms::AppendBytea(text, out);
      break;
    case TypeKind::kDate: {
      const auto moment = text_forms::ReadMoment(text);
      const int64_t infinity = text.starts_with('-') ? INT32_MIN : INT32_MAX;
      return WriteIfRead(moment ? moment->UnixDays() : infinity, out);
    }
    case TypeKind::kTime:
      return WriteIfRead(text_forms::TakeClock(text), out);
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:
      if (text.ends_with('y')) return WriteIfRead(text == "infinity" ? INT64_MAX : INT64_MIN, out);
      return WriteIfRead(micros_.Read(text), out);
    case TypeKind::kInterval:
      WriteInterval(text, out);
      break;
    case TypeKind::kBits:
      WriteBits(text, out);
      break;
    case TypeKind::kArray:
      return WriteArray(text, out);
    default:
      AppendSized(text, out);
  }
  return true;
}

void AvroValueWriter::WriteDecimal(std::string_view text, Bytes& out) {
  constexpr char kStringBranch = 4;
  if (text_forms::IsFinite(text)) return AppendSized(unscaled_.Write(text, limits_.scale), out);
  out.data()[out.size() - 1] = kStringBranch;
  AppendSized(text, out);
}

// Fails for an array of several dimensions. An Avro schema fixes their number at one, while a
// column's type allows any.
bool AvroValueWriter::WriteArray(std::string_view text, Bytes& out) {
  using Token = ArrayReader::Token;
  ArrayReader reader(text, delimiter_, scratch_);
  if (reader.Next() != Token::kOpen) return false;
  items_.Clear();
  int64_t count = 0;
  for (Token token = reader.Next(); token != Token::kClose; token = reader.Next(), ++count) {
    if (token != Token::kElement || !element_[0].Write(reader.element(), items_)) return false;
  }
  if (count > 0) AppendZigZag(count, out);
  out.Append(items_.view());
  out.Append('\0');
  return true;
}

}  // namespace tidemark
