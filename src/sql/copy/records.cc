#include "sql/copy/records.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/utf8.h"
#include "sql/sqlstate.h"
#include "sql/value/text_form.h"

namespace tidemark::sql {
namespace {

constexpr size_t kFieldsMax = 100'000;
constexpr std::string_view kControlLetters = "btnvfr";  // The escapes of '\b' to '\r', in order.

Error BadData(std::string cause, std::string remedy) {
  return SqlError(sqlstate::kBadCopyData, std::move(cause), std::move(remedy));
}

// Takes up to `digits_max` digits from the front of `rest`, as one byte.
std::optional<char> TakeByte(std::string_view& rest, size_t digits_max, int base) {
  unsigned byte = 0;
  const char* end =
      std::from_chars(rest.data(), rest.data() + std::min(digits_max, rest.size()), byte, base).ptr;
  if (end == rest.data()) return std::nullopt;
  rest.remove_prefix(end - rest.data());
  return static_cast<char>(byte);
}

std::string Unescape(std::string_view rest) {
  std::string text;
  while (!rest.empty()) {
    const bool escaped = rest.size() > 1 && ConsumePrefix(rest, "\\");
    if (const auto octal = escaped ? TakeByte(rest, 3, 8) : std::nullopt) {
      text += *octal;
    } else if (escaped && ConsumePrefix(rest, "x")) {
      text += TakeByte(rest, 2, 16).value_or('x');
    } else {
      const size_t control = escaped ? kControlLetters.find(rest[0]) : std::string_view::npos;
      text += control == std::string_view::npos ? rest[0] : static_cast<char>('\b' + control);
      rest.remove_prefix(1);
    }
  }
  return text;
}

void AppendField(std::string_view text, const ast::CopyFormat& format, std::string& out) {
  if (!format.csv) {
    for (const char c : text) {
      const bool is_control = c >= '\b' && c <= '\r';
      if (is_control || c == '\\' || c == format.delimiter) out += '\\';
      out += is_control ? kControlLetters[c - '\b'] : c;
    }
    return;
  }
  const std::string specials{format.delimiter, format.quote, '\r', '\n'};
  if (text != format.null && text != "\\." &&
      text.find_first_of(specials) == std::string_view::npos) {
    out += text;
    return;
  }
  out += format.quote;
  for (const char c : text) {
    if (c == format.quote || c == format.escape) out += format.escape;
    out += c;
  }
  out += format.quote;
}

}  // namespace

RecordReader::RecordReader(ast::CopyFormat format, Visit visit)
    : format_(std::move(format)),
      visit_(std::move(visit)),
      specials_{format_.delimiter, '\r', '\n'} {
  specials_ += format_.csv ? std::string{format_.quote, format_.escape} : "\\";
}

Status RecordReader::Read(std::string_view bytes) {
  if (head_) {
    *head_ += bytes;
    if (head_->size() < kByteOrderMark.size()) return {};
    const std::string head = *std::exchange(head_, std::nullopt);
    if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF")) {
      return SqlError(sqlstate::kBadEncoding, "the data is in UTF-16", "save it as UTF-8");
    }
    return Read(std::string_view(head).substr(
        head.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  }
  while (!bytes.empty()) {
    const bool in_run = state_ == State::kPlain || state_ == State::kQuoted;
    const size_t run = in_run ? std::ranges::find_first_of(bytes, specials_) - bytes.begin() : 0;
    record_bytes_ += run + 1;
    if (record_bytes_ > kValueBytesMax) {
      return SqlError(sqlstate::kLimitExceeded,
                      fmt::format("the record is longer than {}", FormatBytes(kValueBytesMax)),
                      "look for a quote that is not closed");
    }
    text() += bytes.substr(0, run);
    if (run == bytes.size()) break;
    TM_TRY(Take(bytes[run]));
    bytes.remove_prefix(run + 1);
  }
  return {};
}

Status RecordReader::Take(char c) {
  switch (std::exchange(state_, State::kPlain)) {
    case State::kAfterReturn:
      return c == '\n' ? Status() : TakePlain(c);
    case State::kBackslash:
      text() += c;
      return {};
    case State::kEscapeInQuotes:
      if (c != format_.quote && c != format_.escape) {
        // The previous character was the closing quote, and not an escape.
        if (format_.escape == format_.quote) return TakePlain(c);
        text() += format_.escape;
      }
      text() += c;
      state_ = State::kQuoted;
      return {};
    case State::kQuoted:
      if (c == format_.escape) {
        state_ = State::kEscapeInQuotes;
      } else if (c != format_.quote) {
        line_ += c == '\n' ? 1 : 0;
        text() += c;
        state_ = State::kQuoted;
      }
      return {};
    default:
      return TakePlain(c);
  }
}

Status RecordReader::TakePlain(char c) {
  if (c == format_.delimiter) return EndField();
  if (c == '\n' || c == '\r') {
    if (c == '\r') state_ = State::kAfterReturn;
    return EndRecord();
  }
  // A quote in the middle of a field, as in 12" pipe, is just a character.
  if (format_.csv && c == format_.quote && !fields_[count_].is_quoted && Trim(text()).empty()) {
    fields_[count_].is_quoted = true;
    state_ = State::kQuoted;
    return {};
  }
  if (!format_.csv && c == '\\') state_ = State::kBackslash;
  text() += c;
  return {};
}

Status RecordReader::EndField() {
  Field& field = fields_[count_++];
  field.is_null = !field.is_quoted && field.text == format_.null;
  if (!format_.csv && field.text.find('\\') != std::string::npos) field.text = Unescape(field.text);
  if (count_ > kFieldsMax) return BadData("the record has too many fields", "check its line ends");
  if (count_ == fields_.size()) fields_.emplace_back();
  text().clear();
  fields_[count_].is_quoted = false;
  return {};
}

Status RecordReader::EndRecord() {
  const bool is_alone = count_ == 0 && !fields_[0].is_quoted;
  if (saw_end_mark_ && !(is_alone && text().empty())) {
    return BadData("there is data after the line \\., which ends it",
                   "quote that line, or remove it");
  }
  saw_end_mark_ |= is_alone && text() == "\\.";
  if (!saw_end_mark_) {
    TM_TRY(EndField());
    TM_TRY(visit_(std::span(fields_).first(count_)));
  }
  count_ = record_bytes_ = 0;
  text().clear();
  fields_[0].is_quoted = false;
  record_line_ = ++line_;
  return {};
}

Status RecordReader::Finish() {
  if (head_) TM_TRY(Read(*std::exchange(head_, std::nullopt)));
  if (state_ == State::kQuoted ||
      (state_ == State::kEscapeInQuotes && format_.escape != format_.quote)) {
    return BadData("a quoted field is not closed", "close it, and write a quote inside one twice");
  }
  return count_ > 0 || fields_[0].is_quoted || !text().empty() ? EndRecord() : Status();
}

void AppendRecord(std::span<const Value> row, std::span<const DataType> types,
                  const ast::CopyFormat& format, std::string& out) {
  for (size_t index = 0; index < row.size(); ++index) {
    if (index > 0) out += format.delimiter;
    if (row[index].is_null()) {
      out += format.null;
    } else {
      AppendField(ToText(row[index], types[index]), format, out);
    }
  }
  out += '\n';
}

}  // namespace tidemark::sql
