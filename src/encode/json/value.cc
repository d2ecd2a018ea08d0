#include "encode/json/value.h"

#include <algorithm>

#include "base/json_string.h"
#include "base/simd.h"
#include "base/text.h"
#include "row/text_forms.h"

namespace tidemark {
namespace {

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

// A faster WriteTimestamp for a year of four digits that is not BC. Returns the end of what it
// wrote, or null for any other timestamp.
char* WriteUsualTimestamp(std::string_view text, char* to) {
  constexpr size_t kDateBytes = 10;
  if (text.size() <= kDateBytes || text[kDateBytes] != ' ' || text.back() == 'C') return nullptr;
  const bool has_zone = text.ends_with("+00");
  char* const end = WriteQuoted(text.substr(0, text.size() - (has_zone ? 2 : 0)), to);
  to[1 + kDateBytes] = 'T';
  if (has_zone) end[-2] = 'Z';
  return end;
}

// PostgreSQL's json takes "\ud800", which is no character, and which strict parsers refuse.
bool HasLoneSurrogate(std::string_view json) {
  const auto surrogate_at = [&](size_t at) {
    const std::string_view escape = json.substr(std::min(at, json.size()), 6);
    return escape.starts_with("\\u") ? ParseNumber<int>(escape.substr(2), 16).value_or(0) & 0xFC00
                                     : 0;
  };
  for (size_t at = json.find('\\'); at != std::string_view::npos; at = json.find('\\', at + 2)) {
    if (surrogate_at(at) == 0xDC00) return true;
    if (surrogate_at(at) != 0xD800) continue;
    at += 6;
    if (surrogate_at(at) != 0xDC00) return true;
  }
  return false;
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
    members.push_back({name, members.size(), ", " + JsonString(name) + ": "});
  }
  std::ranges::sort(members, {}, &JsonMember::name);
  return members;
}

JsonValueWriter::JsonValueWriter(const Type& type, bool null_as_object)
    : kind_(type.kind),
      delimiter_(type.delimiter),
      null_as_object_(null_as_object && (kind_ == TypeKind::kJson || kind_ == TypeKind::kJsonb)),
      sorted_fields_(SortedMembers(type.field_names)),
      fields_(type.field_names.size()) {
  for (const Type& member : type.members) members_.emplace_back(member, null_as_object);
}

[[gnu::flatten]] void JsonValueWriter::Write(const Cell& cell, Bytes& out, std::string_view label) {
  char* const start = out.Room(label.size() + cell.text.size() + sizeof "false");
  char* const end = WritePlain(cell, CopyBytes(label, start));
  out.Advance(end != nullptr ? end - start : label.size());
  if (end == nullptr) WriteOther(cell.text, out);
}

// Writes the common values, whose JSON is their text or little more. Returns the end of what it
// wrote, or null for any other value.
inline char* JsonValueWriter::WritePlain(const Cell& cell, char* to) const {
  const std::string_view text = cell.text;
  if (cell.state != Cell::State::kText) return CopyBytes("null", to);
  switch (kind_) {
    case TypeKind::kBool:
      return CopyBytes(text == "t" ? "true" : std::string_view("false"), to);
    case TypeKind::kInteger:
      return CopyBytes(text, to);
    case TypeKind::kFloat:
    case TypeKind::kNumeric:
      return text_forms::IsFinite(text) ? CopyBytes(text, to) : nullptr;
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:
      return WriteUsualTimestamp(text, to);
    case TypeKind::kJson:
    case TypeKind::kJsonb:
    case TypeKind::kArray:
    case TypeKind::kComposite:
      return nullptr;
    default:
      return FindJsonEscape(text) == text.size() ? WriteQuoted(text, to) : nullptr;
  }
}

[[gnu::noinline]] void JsonValueWriter::WriteOther(std::string_view text, Bytes& out) {
  const size_t start = out.size();
  if (null_as_object_ && Trim(text) == "null") return out.Append(R"({"__crdb_json_null__": true})");
  const auto write_element = [&](const Cell& element) {
    members_.front().Write(element, out);
    return true;
  };
  switch (kind_) {
    case TypeKind::kJsonb:
      return out.Append(text);
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:
      return WriteTimestamp(text, out);
    case TypeKind::kJson:
      if (!HasLoneSurrogate(text)) return WriteOnOneLine(text, out);
      break;
    case TypeKind::kArray:
      if (WriteJsonArray(ArrayReader(text, delimiter_, scratch_), ", ", out, write_element)) return;
      break;
    case TypeKind::kComposite:
      if (WriteComposite(text, out)) return;
      break;
    default:
      break;
  }
  out.Truncate(start);
  AppendJsonString(text, out);
}

bool JsonValueWriter::WriteComposite(std::string_view text, Bytes& out) {
  if (!SplitComposite(text, fields_, scratch_)) return false;
  out.Append('{');
  for (const JsonMember& field : sorted_fields_) {
    members_[field.position].Write(fields_[field.position], out,
                                   field.Label(&field == sorted_fields_.data()));
  }
  out.Append('}');
  return true;
}

}  // namespace tidemark
