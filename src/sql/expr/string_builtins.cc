#include <absl/strings/ascii.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <algorithm>
#include <clocale>
#include <cstring>
#include <cwctype>
#include <set>

#include "base/text.h"
#include "sql/expr/builtin.h"
#include "sql/sqlstate.h"
#include "sql/value/text_form.h"

namespace tidemark::sql {
namespace {

using enum Scalar;

Value Count(size_t count) { return Value(static_cast<int64_t>(count)); }

// Unlike string_view's, this search takes linear time.
size_t Find(std::string_view text, std::string_view part) {
  const void* found = memmem(text.data(), text.size(), part.data(), part.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

std::string ChangeCase(std::string_view text, bool upper) {
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  TM_CHECK(unicode != nullptr);
  std::string changed;
  while (!text.empty()) {
    const uint32_t code = TakeCodePoint(text);
    AppendCodePoint(upper ? towupper_l(code, unicode) : towlower_l(code, unicode), changed);
  }
  return changed;
}

// Matches a LIKE pattern. Only the last % is ever tried again, so the time is at most the product
// of the lengths.
Result<bool> Matches(std::string_view text, std::string_view pattern, const std::stop_token& stop) {
  std::optional<std::pair<std::string_view, std::string_view>> retry;
  while (!text.empty() || !pattern.empty()) {
    if (ConsumePrefix(pattern, "%")) {
      if (pattern.empty()) return true;
      retry = {text, pattern};
      continue;
    }
    if (text.empty()) return false;
    const bool escaped = ConsumePrefix(pattern, "\\");
    if (escaped && pattern.empty()) {
      return SqlError(sqlstate::kBadEscape, "a LIKE pattern ends with a backslash", "double it");
    }
    if (!pattern.empty()) {
      const uint32_t wanted = TakeCodePoint(pattern);
      if (TakeCodePoint(text) == wanted || (wanted == '_' && !escaped)) continue;
    }
    if (!retry) return false;
    if (stop.stop_requested()) return Stopped();
    TakeCodePoint(retry->first);
    std::tie(text, pattern) = *retry;
  }
  return true;
}

template <bool kAnyCase, bool kWanted>
Result<Value> Like(const Call& in) {
  // The padding of a character(n) counts in LIKE, as in PostgreSQL.
  const DataType type = in.expr.args[0].type;
  const std::string padded = type.Is(Scalar::kChar) ? ToText(in[0], type) : "";
  const std::string& text = padded.empty() ? in[0].text() : padded;
  TM_ASSIGN(const bool matches,
            kAnyCase ? Matches(ChangeCase(text, false), ChangeCase(in[1].text(), false), in.stop)
                     : Matches(text, in[1].text(), in.stop));
  return Value(matches == kWanted);
}

// Rewrites a pattern that has its own ESCAPE character, to use the backslash.
Result<Value> LikeEscape(const Call& in) {
  const std::string& escape = in[1].text();
  if (CountCharacters(escape) > 1) return SqlError(sqlstate::kBadEscape, "ESCAPE is one character");
  std::string pattern;
  for (std::string_view rest = in[0].text(); !rest.empty();) {
    if ((!escape.empty() && ConsumePrefix(rest, escape)) || rest[0] == '\\') pattern += '\\';
    if (!rest.empty()) AppendCodePoint(TakeCodePoint(rest), pattern);
  }
  return Value(std::move(pattern));
}

// The characters from `first` up to `past`, counted from zero.
Value Slice(std::string_view text, int64_t first, int64_t past) {
  text = text.substr(0, OffsetOfCharacter(text, std::max<int64_t>(past, 0)));
  return Value(text.substr(OffsetOfCharacter(text, std::max<int64_t>(first, 0))));
}

Result<Value> Substring(const Call& in) {
  const int64_t length = in.size() == 3 ? in[2].integer() : INT64_MAX / 2;
  if (length < 0) return SqlError(sqlstate::kBadSubstring, "a substring's length is negative");
  return Slice(in[0].text(), in[1].integer() - 1, in[1].integer() - 1 + length);
}

template <bool kLeft>
Result<Value> Side(const Call& in) {
  const auto size = static_cast<int64_t>(CountCharacters(in[0].text()));
  const int64_t count = in[1].integer() < 0 ? size + in[1].integer() : in[1].integer();
  return kLeft ? Slice(in[0].text(), 0, count) : Slice(in[0].text(), size - count, size);
}

Result<Value> Position(const Call& in) {
  const std::string_view text = in[0].text();
  const size_t at = Find(text, in[1].text());
  return Count(at == std::string_view::npos ? 0 : CountCharacters(text.substr(0, at)) + 1);
}

template <bool kLeft, bool kRight>
Result<Value> Strip(const Call& in) {
  std::set<uint32_t> stripped;
  for (std::string_view rest = in.size() == 2 ? std::string_view(in[1].text()) : " ";
       !rest.empty();) {
    stripped.insert(TakeCodePoint(rest));
  }
  const std::string_view text = in[0].text();
  size_t first = text.size();
  size_t past = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t at = text.size() - rest.size();
    if (stripped.contains(TakeCodePoint(rest))) continue;
    first = std::min(first, at);
    past = text.size() - rest.size();
  }
  return Value(text.substr(0, kRight ? past : text.size())
                   .substr(kLeft ? std::min(first, kRight ? past : first) : 0));
}

Result<Value> Concatenate(const Call& in) {
  TM_TRY(CheckValueSize(in[0].text().size() + in[1].text().size()));
  return Value(in[0].text() + in[1].text());
}

Result<std::string> Repeated(std::string_view text, int64_t count) {
  std::string repeated;
  if (text.empty() || count <= 0) return repeated;
  TM_TRY(CheckValueSize(text.size() * count));
  repeated.reserve(text.size() * count);
  while (count-- > 0) repeated += text;
  return repeated;
}

template <bool kLeft>
Result<Value> Pad(const Call& in) {
  const std::string_view fill = in.size() == 3 ? std::string_view(in[2].text()) : " ";
  const int64_t missing = in[1].integer() - static_cast<int64_t>(CountCharacters(in[0].text()));
  if (missing <= 0 || fill.empty()) return Slice(in[0].text(), 0, in[1].integer());
  TM_ASSIGN(std::string padding, Repeated(fill, missing / CountCharacters(fill) + 1));
  padding.resize(OffsetOfCharacter(padding, missing));
  return Value(kLeft ? padding + in[0].text() : in[0].text() + padding);
}

Result<Value> Replace(const Call& in) {
  const std::string& from = in[1].text();
  std::string_view rest = in[0].text();
  std::string replaced;
  for (size_t at = 0; !from.empty() && (at = Find(rest, from)) != std::string_view::npos;) {
    replaced.append(rest.substr(0, at)).append(in[2].text());
    TM_TRY(CheckValueSize(replaced.size()));
    rest.remove_prefix(at + from.size());
  }
  return Value(std::move(replaced.append(rest)));
}

Result<Value> Md5(const Call& in) {
  std::array<char, 16> digest{};
  if (EVP_Digest(in[0].text().data(), in[0].text().size(),
                 reinterpret_cast<uint8_t*>(digest.data()), nullptr, EVP_md5(), nullptr) != 1) {
    return SqlError(sqlstate::kUnsupported, "this system's OpenSSL does not allow MD5");
  }
  std::string digits;
  AppendHex({digest.data(), digest.size()}, digits);
  return Value(std::move(digits));
}

// The hash of a bytea is a bytea, as in PostgreSQL. The hash of a text is hexadecimal digits, as in
// CockroachDB.
Result<Value> Sha256(const Call& in) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const uint8_t*>(in[0].text().data()), in[0].text().size(),
         reinterpret_cast<uint8_t*>(digest.data()));
  if (in.expr.type.Is(kBytea)) return Value(std::move(digest));
  std::string digits;
  AppendHex(digest, digits);
  return Value(std::move(digits));
}

Result<Value> RandomUuid(const Call& /*in*/) {
  std::array<uint8_t, 16> bytes{};
  TM_CHECK(RAND_bytes(bytes.data(), bytes.size()) == 1);
  bytes[6] = (bytes[6] & 0x0F) | 0x40;  // Version 4.
  bytes[8] = (bytes[8] & 0x3F) | 0x80;
  std::string digits;
  AppendHex({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, digits);
  return ParseValue(digits, {kUuid});
}

Result<Value> Length(const Call& in) { return Count(CountCharacters(in[0].text())); }
Result<Value> Size(const Call& in) { return Count(in[0].text().size()); }

constexpr auto kStringBuiltins = std::to_array<Builtin>({
    {"||", kText, {kText, kText}, Concatenate},
    {"||", kBytea, {kBytea, kBytea}, Concatenate},
    {"~~", kBool, {kText, kText}, Like<false, true>},
    {"!~~", kBool, {kText, kText}, Like<false, false>},
    {"~~*", kBool, {kText, kText}, Like<true, true>},
    {"!~~*", kBool, {kText, kText}, Like<true, false>},
    {"like_escape", kText, {kText, kText}, LikeEscape},
    {"length", kInt4, {kText}, Length},
    {"char_length", kInt4, {kText}, Length},
    {"length", kInt4, {kBytea}, Size},
    {"octet_length", kInt4, {kText}, TM_FN(Count(ToText(in[0], in.expr.args[0].type).size()))},
    {"octet_length", kInt4, {kBytea}, Size},
    {"lower", kText, {kText}, TM_FN(Value(ChangeCase(in[0].text(), false)))},
    {"upper", kText, {kText}, TM_FN(Value(ChangeCase(in[0].text(), true)))},
    {"lower c", kText, {kText}, TM_FN(Value(absl::AsciiStrToLower(in[0].text())))},
    {"upper c", kText, {kText}, TM_FN(Value(absl::AsciiStrToUpper(in[0].text())))},
    {"substring", kText, {kText, kInt4}, Substring},
    {"substring", kText, {kText, kInt4, kInt4}, Substring},
    {"substr", kText, {kText, kInt4}, Substring},
    {"substr", kText, {kText, kInt4, kInt4}, Substring},
    {"left", kText, {kText, kInt4}, Side<true>},
    {"right", kText, {kText, kInt4}, Side<false>},
    {"position", kInt4, {kText, kText}, Position},
    {"strpos", kInt4, {kText, kText}, Position},
    {"starts_with", kBool, {kText, kText}, TM_FN(Value(in[0].text().starts_with(in[1].text())))},
    {"btrim", kText, {kText}, Strip<true, true>},
    {"btrim", kText, {kText, kText}, Strip<true, true>},
    {"ltrim", kText, {kText}, Strip<true, false>},
    {"ltrim", kText, {kText, kText}, Strip<true, false>},
    {"rtrim", kText, {kText}, Strip<false, true>},
    {"rtrim", kText, {kText, kText}, Strip<false, true>},
    {"lpad", kText, {kText, kInt4}, Pad<true>},
    {"lpad", kText, {kText, kInt4, kText}, Pad<true>},
    {"rpad", kText, {kText, kInt4}, Pad<false>},
    {"rpad", kText, {kText, kInt4, kText}, Pad<false>},
    {"repeat", kText, {kText, kInt4}, TM_FN(ToValue(Repeated(in[0].text(), in[1].integer())))},
    {"replace", kText, {kText, kText, kText}, Replace},
    {"md5", kText, {kText}, Md5},
    {"md5", kText, {kBytea}, Md5},
    {"sha256", kText, {kText}, Sha256},
    {"sha256", kBytea, {kBytea}, Sha256},
    {"gen_random_uuid", kUuid, {}, RandomUuid, true},
});

}  // namespace

std::span<const Builtin> StringBuiltins() { return kStringBuiltins; }

}  // namespace tidemark::sql
