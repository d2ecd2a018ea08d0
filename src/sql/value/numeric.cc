#include "sql/value/numeric.h"

#include <fmt/core.h>
#include <gmpxx.h>

#include <algorithm>

#include "base/text.h"
#include "base/wire.h"
#include "sql/sqlstate.h"

namespace tidemark::sql::numeric {
namespace {

constexpr int64_t kWholeDigitsMax = 131072;
constexpr int64_t kScaleMax = 16383;
constexpr std::string_view kNaN = "NaN";

// The classes are listed in their sort order.
enum Class : uint8_t {
  kMinusInfinity = 1,
  kNegative,
  kZero,
  kPositive,
  kPlusInfinity,
  kNotANumber
};

Class ClassOf(std::string_view number) {
  if (number == kNaN) return kNotANumber;
  if (!IsFinite(number)) return number[0] == '-' ? kMinusInfinity : kPlusInfinity;
  if (number[0] == '-') return kNegative;
  return number.find_first_not_of("0.") == std::string_view::npos ? kZero : kPositive;
}

int SignOf(std::string_view number) { return std::clamp(ClassOf(number) - kZero, -1, 1); }

std::string Infinity(int sign) { return sign == 0 ? "NaN" : sign < 0 ? "-Infinity" : "Infinity"; }

struct Digits {
  explicit Digits(std::string_view number) {
    ConsumePrefix(number, "-");
    whole = number.substr(0, number.find('.'));
    fraction = number.substr(std::min(whole.size() + 1, number.size()));
    if (whole == "0") whole = {};
  }

  std::string_view whole;  // Empty if the magnitude is below one.
  std::string_view fraction;
};

Error TooLarge() {
  return SqlError(sqlstate::kOutOfRange, "the value overflows the numeric format",
                  "a numeric has at most 131072 digits before its point, and 16383 after it");
}

// `digits` times ten to the power of -`scale`.
Result<std::string> Compose(bool negative, std::string digits, int64_t scale) {
  digits.erase(0, digits.find_first_not_of('0'));
  negative &= !digits.empty();
  if (digits.empty()) scale = std::max<int64_t>(scale, 0);
  if (scale > kScaleMax || std::ssize(digits) - scale > kWholeDigitsMax) return TooLarge();
  if (scale < 0) digits.append(-std::exchange(scale, 0), '0');
  if (std::ssize(digits) <= scale) digits.insert(0, scale + 1 - digits.size(), '0');
  if (scale > 0) digits.insert(digits.size() - scale, 1, '.');
  return negative ? "-" + digits : digits;
}

mpz_class PowerOfTen(int64_t exponent) {
  mpz_class power;
  mpz_ui_pow_ui(power.get_mpz_t(), 10, exponent);
  return power;
}

struct Decimal {
  explicit Decimal(std::string_view number) : scale(std::ssize(Digits(number).fraction)) {
    std::string digits(number);
    std::erase(digits, '.');
    units.set_str(digits, 10);
  }

  mpz_class At(int64_t finer_scale) const { return units * PowerOfTen(finer_scale - scale); }

  mpz_class units;
  int64_t scale;
};

Result<std::string> Format(const mpz_class& units, int64_t scale) {
  return Compose(units < 0, mpz_class(abs(units)).get_str(), scale);
}

mpz_class Quotient(const mpz_class& top, const mpz_class& bottom, Rounding rounding) {
  mpz_class quotient = top / bottom;
  const mpz_class rest = top % bottom;
  const int sign = sgn(rest) * sgn(bottom);
  const bool away = rounding == Rounding::kHalfAway
                        ? 2 * abs(rest) >= abs(bottom)
                        : rounding == (sign < 0 ? Rounding::kDown : Rounding::kUp);
  if (away) quotient += sign;
  return quotient;
}

// The place and the value of the first group of four digits that is not zero.
std::pair<int64_t, int> LeadingGroup(std::string_view number) {
  const Digits digits(number);
  std::string all((4 - digits.whole.size() % 4) % 4, '0');
  all += digits.whole;
  const int64_t whole_groups = std::ssize(all) / 4;
  all.append(digits.fraction).append(3, '0');
  const size_t first = all.find_first_not_of('0');
  if (first == std::string::npos) return {0, 0};
  return {whole_groups - 1 - static_cast<int64_t>(first / 4),
          *ParseNumber<int>(all.substr(first / 4 * 4, 4))};
}

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

// Takes a sign if there is one, and returns whether it was a minus.
bool TakeMinus(std::string_view& text) {
  return !ConsumePrefix(text, "+") && ConsumePrefix(text, "-");
}

}  // namespace

Result<std::string> Parse(std::string_view text) {
  std::string_view rest = Trim(text);
  const bool negative = TakeMinus(rest);
  if (!rest.empty() && rest[0] > '9') {
    const std::string word = Lowercase(rest);
    if (word == "inf" || word == "infinity") return Infinity(negative ? -1 : 1);
    if (word == "nan" && rest == Trim(text)) return std::string(kNaN);
  }
  std::string digits(TakeDigits(rest));
  const std::string_view fraction = ConsumePrefix(rest, ".") ? TakeDigits(rest) : "";
  digits += fraction;
  std::optional<int64_t> exponent = 0;
  if (ConsumePrefix(rest, "e") || ConsumePrefix(rest, "E")) {
    const bool smaller = TakeMinus(rest);
    exponent = ParseNumber<uint32_t>(TakeDigits(rest));
    if (exponent && smaller) exponent = -*exponent;
  }
  if (digits.empty() || !exponent || !rest.empty()) {
    return SqlError(sqlstate::kBadText,
                    fmt::format("\"{}\" is not a numeric", Abbreviate(text, 60)),
                    "write digits with a decimal point and no separators, as in -1234.50");
  }
  return Compose(negative, std::move(digits), std::ssize(fraction) - *exponent);
}

std::string_view TrimScale(std::string_view number) {
  if (number.find('.') == std::string_view::npos) return number;
  number = number.substr(0, number.find_last_not_of('0') + 1);
  return number.ends_with('.') ? number.substr(0, number.size() - 1) : number;
}

int Compare(std::string_view left, std::string_view right) {
  const Class kind = ClassOf(left);
  if (kind != ClassOf(right)) return kind - ClassOf(right);
  if (kind != kNegative && kind != kPositive) return 0;
  const Digits a(TrimScale(kind == kPositive ? left : right));
  const Digits b(TrimScale(kind == kPositive ? right : left));
  if (a.whole.size() != b.whole.size()) return a.whole.size() < b.whole.size() ? -1 : 1;
  return a.whole != b.whole ? a.whole.compare(b.whole) : a.fraction.compare(b.fraction);
}

void AppendKey(std::string_view number, std::string& out) {
  const Class kind = ClassOf(number);
  out += static_cast<char>(kind);
  if (kind != kNegative && kind != kPositive) return;
  const size_t start = out.size();
  const Digits digits(TrimScale(number));
  AppendBigEndian(static_cast<uint32_t>(digits.whole.size()), out);
  out.append(digits.whole).append(digits.fraction) += '\0';
  if (kind == kPositive) return;
  for (size_t at = start; at < out.size(); ++at) out[at] = static_cast<char>(~out[at]);
}

std::string Negate(std::string_view number) {
  if (ClassOf(number) == kZero || number == kNaN || ConsumePrefix(number, "-")) {
    return std::string(number);
  }
  return "-" + std::string(number);
}

Result<std::string> Add(std::string_view left, std::string_view right) {
  if (!IsFinite(left) && !IsFinite(right)) return std::string(left == right ? left : kNaN);
  if (!IsFinite(left) || !IsFinite(right)) return std::string(IsFinite(left) ? right : left);
  const Decimal a(left);
  const Decimal b(right);
  const int64_t scale = std::max(a.scale, b.scale);
  return Format(a.At(scale) + b.At(scale), scale);
}

Result<std::string> Multiply(std::string_view left, std::string_view right) {
  if (left == kNaN || right == kNaN) return std::string(kNaN);
  if (!IsFinite(left) || !IsFinite(right)) return Infinity(SignOf(left) * SignOf(right));
  const Decimal a(left);
  const Decimal b(right);
  const int64_t scale = std::min(a.scale + b.scale, kScaleMax);
  return Format(
      Quotient(a.units * b.units, PowerOfTen(a.scale + b.scale - scale), Rounding::kHalfAway),
      scale);
}

Result<std::string> Divide(std::string_view left, std::string_view right) {
  if (left == kNaN || right == kNaN) return std::string(kNaN);
  if (SignOf(right) == 0) return DivisionByZero();
  if (!IsFinite(right)) return std::string(IsFinite(left) ? "0" : kNaN);
  if (!IsFinite(left)) return Infinity(SignOf(left) * SignOf(right));
  const Decimal a(left);
  const Decimal b(right);
  // Choose a scale that gives at least 16 significant digits, by an estimate of the quotient's
  // size.
  const auto [a_place, a_group] = LeadingGroup(left);
  const auto [b_place, b_group] = LeadingGroup(right);
  const int64_t place = a_place - b_place - (a_group <= b_group ? 1 : 0);
  const int64_t scale = std::min<int64_t>(std::max({16 - 4 * place, a.scale, b.scale}), 1000);
  return Format(Quotient(a.units * PowerOfTen(scale + b.scale), b.units * PowerOfTen(a.scale),
                         Rounding::kHalfAway),
                scale);
}

Result<std::string> Remainder(std::string_view left, std::string_view right) {
  if (left == kNaN || right == kNaN) return std::string(kNaN);
  if (SignOf(right) == 0) return DivisionByZero();
  if (!IsFinite(left) || !IsFinite(right)) return std::string(IsFinite(left) ? left : kNaN);
  const Decimal a(left);
  const Decimal b(right);
  const int64_t scale = std::max(a.scale, b.scale);
  return Format(a.At(scale) % b.At(scale), scale);
}

Result<std::string> Round(std::string_view number, int64_t scale, Rounding rounding) {
  scale = std::clamp(scale, -kWholeDigitsMax - 1, kScaleMax);
  if (!IsFinite(number) || std::ssize(Digits(number).fraction) == scale) return std::string(number);
  const Decimal value(number);
  if (scale > value.scale) return Format(value.At(scale), scale);
  return Format(Quotient(value.units, PowerOfTen(value.scale - scale), rounding), scale);
}

Result<std::string> Fit(std::string_view number, int precision, int scale) {
  TM_ASSIGN(std::string rounded, Round(number, scale, Rounding::kHalfAway));
  if (rounded == kNaN) return rounded;
  if (IsFinite(rounded) && std::ssize(Digits(rounded).whole) <= precision - scale) return rounded;
  return SqlError(
      sqlstate::kOutOfRange,
      fmt::format("{} does not fit numeric({},{})", Abbreviate(number, 60), precision, scale),
      fmt::format("it may have {} digits before the point", precision - scale));
}

Error DivisionByZero() { return SqlError(sqlstate::kDivisionByZero, "division by zero"); }

}  // namespace tidemark::sql::numeric
