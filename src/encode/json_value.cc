#include "encode/json_value.h"

#include <algorithm>

#include "base/json_string.h"
#include "row/literal.h"

namespace tidemark {
namespace {

// Everything else that PostgreSQL prints for a number is NaN or an infinity.
bool IsFinite(std::string_view number) {
  return !number.empty() && number.back() >= '0' && number.back() <= '9';
}

// "2026-05-28 20:26:40.25+00 BC" becomes "2026-05-28T20:26:40.25Z BC". Infinities have no space.
void WriteTimestamp(std::string_view text, Bytes& out) {
  const size_t space = text.find(' ');
  out.Append('"');
  out.Append(text.substr(0, space));
  if (space != std::string_view::npos) {
    const std::string_view time = text.substr(space + 1);
    const size_t zone = time.find("+00");
    out.Append('T');
    out.Append(time.substr(0, zone));
    if (zone != std::string_view::npos) {
      out.Append('Z');
      out.Append(time.substr(zone + 3));
    }
  }
  out.Append('"');
}

// In valid JSON a control character can only be white space between tokens.
void WriteOnOneLine(std::string_view json, Bytes& out) {
  char* to = out.Room(json.size());
  for (const char c : json) *to++ = static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  out.Advance(json.size());
}

}  // namespace

std::vector<JsonMember> SortedMembers(const std::vector<std::string>& names) {
  std::vector<JsonMember> members;
  members.reserve(names.size());
  for (const std::string& name : names) {
    members.push_back({name, members.size(), JsonString(name) + ": "});
  }
  std::ranges::sort(members, {}, &JsonMember::name);
  return members;
}

JsonValueWriter::JsonValueWriter(const Type& type)
    : kind_(type.kind),
      delimiter_(type.delimiter),
      members_(type.members.begin(), type.members.end()),
      sorted_fields_(SortedMembers(type.field_names)),
      fields_(type.field_names.size()) {}

void JsonValueWriter::WriteText(std::string_view text, Bytes& out) {
  const size_t start = out.size();
  switch (kind_) {
    case TypeKind::kText:
      break;
    case TypeKind::kBool:
      return out.Append(text == "t" ? "true" : "false");
    case TypeKind::kInteger:
    case TypeKind::kJsonb:
      return out.Append(text);
    case TypeKind::kFloat:
    case TypeKind::kNumeric:
      if (IsFinite(text)) return out.Append(text);
      break;
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:
      return WriteTimestamp(text, out);
    case TypeKind::kJson:
      return WriteOnOneLine(text, out);
    case TypeKind::kArray:
      if (WriteArray(text, out)) return;
      break;
    case TypeKind::kComposite:
      if (WriteComposite(text, out)) return;
      break;
  }
  out.Truncate(start);
  AppendJsonString(text, out);
}

bool JsonValueWriter::WriteArray(std::string_view text, Bytes& out) {
  using Token = ArrayReader::Token;
  ArrayReader reader(text, delimiter_, scratch_);
  for (Token previous = Token::kOpen;;) {
    const Token token = reader.Next();
    if (token == Token::kEnd || token == Token::kMalformed) return token == Token::kEnd;
    if (token != Token::kClose && previous != Token::kOpen) out.Append(", ");
    if (token == Token::kElement) {
      members_.front().Write(reader.element(), out);
    } else {
      out.Append(token == Token::kOpen ? '[' : ']');
    }
    previous = token;
  }
}

bool JsonValueWriter::WriteComposite(std::string_view text, Bytes& out) {
  if (!SplitComposite(text, fields_, scratch_)) return false;
  out.Append('{');
  for (const JsonMember& field : sorted_fields_) {
    if (&field != sorted_fields_.data()) out.Append(", ");
    out.Append(field.label);
    members_[field.position].Write(fields_[field.position], out);
  }
  out.Append('}');
  return true;
}

}  // namespace tidemark
