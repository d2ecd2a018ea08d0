#include "encode/connect/writer.h"

#include <absl/strings/numbers.h>
#include <fmt/core.h>
#include <openssl/evp.h>

#include <bit>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "row/text_forms.h"

namespace tidemark {
namespace {

// Writes a finite number as Java does.
void AppendJavaReal(std::string_view text, Bytes& out) {
  if (ConsumePrefix(text, "-")) out.Append('-');
  int exponent = 0;
  if (const size_t mark = text.find('e'); mark != std::string_view::npos) {
    std::string_view power = text.substr(mark + 1);
    ConsumePrefix(power, "+");
    exponent = ParseNumber<int>(power).value_or(0);
    text = text.substr(0, mark);
  }
  const size_t first = text.find_first_not_of("0.");
  if (first == std::string_view::npos) return out.Append("0.0");
  const size_t point = std::min(text.find('.'), text.size());
  exponent += static_cast<int>(point) - static_cast<int>(first) - (first < point ? 1 : 0);

  const bool is_plain = exponent >= -3 && exponent < 7;
  int whole = is_plain ? exponent + 1 : 1;  // The digits that are left to write before the point.
  if (whole <= 0) out.Append(std::string_view("0.00").substr(0, 2 - whole));
  for (const char digit : text.substr(first, text.find_last_not_of("0.") + 1 - first)) {
    if (digit == '.') continue;
    out.Append(digit);
    if (--whole == 0) out.Append('.');
  }
  for (; whole > 0; --whole) out.Append(whole == 1 ? "0." : "0");
  if (out.view().back() == '.') out.Append('0');
  if (is_plain) return;
  out.Append('E');
  WriteInteger(exponent, out);
}

}  // namespace

char* WriteQuotedBase64(std::string_view bytes, char* to) {
  *to++ = '"';
  to += EVP_EncodeBlock(reinterpret_cast<unsigned char*>(to),
                        reinterpret_cast<const unsigned char*>(bytes.data()),
                        static_cast<int>(bytes.size()));
  *to = '"';
  return to + 1;
}

void ConnectWriter::Binary(std::string_view bytes) {
  if (is_avro_) return AppendSized(bytes, out_);
  char* const to = out_.Room(bytes.size() / 3 * 4 + 6);
  out_.Advance(WriteQuotedBase64(bytes, to) - to);
}

void ConnectWriter::Real(std::string_view text, bool is_double) {
  static_assert(std::endian::native == std::endian::little);
  if (!is_avro_) {
    if (!text_forms::IsFinite(text)) return AppendJsonString(text, out_);
    if (is_in_key_) return AppendJavaReal(text, out_);
    out_.Append(text);
    if (IsWholeNumber(text)) out_.Append(".0");
    return;
  }
  const absl::string_view number(text.data(), text.size());
  const auto append = [&](auto value, auto parse) {
    if (!parse(number, &value)) value = NAN;
    out_.Append({reinterpret_cast<const char*>(&value), sizeof value});
  };
  is_double ? append(0.0, absl::SimpleAtod) : append(0.0F, absl::SimpleAtof);
}

void ConnectWriter::Rounded(std::string_view decimal) {
  double value = 0;
  if (is_avro_ || decimal.size() <= std::numeric_limits<double>::digits10 ||
      !absl::SimpleAtod({decimal.data(), decimal.size()}, &value)) {
    return Real(decimal);
  }
  if (std::isinf(value)) return Real(value < 0 ? "-Infinity" : "Infinity");
  Real(fmt::format("{}", value));
}

}  // namespace tidemark
