#include "encode/avro/reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "base/json_string.h"
#include "base/text.h"

namespace tidemark {
namespace {

using Json = nlohmann::json;
using Kind = AvroSchema::Kind;

constexpr int kDepthMax = 100;

Error Foreign() { return {"its Avro schema is not one that a feed writes"}; }
Error Misfit() { return {"it does not fit its Avro schema"}; }

// The records that a schema has defined so far, by the last part of their names.
struct NamedRecords {
  std::map<std::string, AvroSchema> by_name;
  size_t room = 1'000'000;  // In nodes. Each use of a name copies its record.
};

size_t CountNodes(const AvroSchema& schema) {
  size_t count = 1;
  for (const AvroSchema& part : schema.parts) count += CountNodes(part);
  return count;
}

std::string LastPartOf(const Json& name) {
  const auto& text = name.get_ref<const std::string&>();
  return text.substr(text.rfind('.') + 1);
}

Result<AvroSchema> Compile(const Json& json, NamedRecords& records, int depth) {
  constexpr auto kPrimitives =
      std::to_array<std::pair<std::string_view, AvroSchema::Kind>>({{"null", Kind::kNull},
                                                                    {"boolean", Kind::kBoolean},
                                                                    {"int", Kind::kLong},
                                                                    {"long", Kind::kLong},
                                                                    {"float", Kind::kFloat},
                                                                    {"double", Kind::kDouble},
                                                                    {"bytes", Kind::kBytes},
                                                                    {"string", Kind::kString}});
  if (depth > kDepthMax) return Foreign();
  if (json.is_string()) {
    for (const auto& [name, kind] : kPrimitives) {
      if (json.get_ref<const std::string&>() == name) return AvroSchema{kind};
    }
    const auto record = records.by_name.find(LastPartOf(json));
    if (record == records.by_name.end() ||
        CountNodes(record->second) > std::min<size_t>(records.room, 10'000))
      return Foreign();
    records.room -= CountNodes(record->second);
    return record->second;
  }
  AvroSchema schema{Kind::kUnion};
  if (json.is_array()) {
    for (const Json& branch : json) {
      TM_ASSIGN(schema.parts.emplace_back(), Compile(branch, records, depth + 1));
    }
  } else if (json.at("type") == "array") {
    schema.kind = Kind::kArray;
    TM_ASSIGN(schema.parts.emplace_back(), Compile(json.at("items"), records, depth + 1));
  } else if (json.at("type") == "record") {
    schema.kind = Kind::kRecord;
    for (const Json& field : json.at("fields")) {
      TM_ASSIGN(schema.parts.emplace_back(), Compile(field.at("type"), records, depth + 1));
      schema.parts.back().label = JsonString(field.at("name").get<std::string>()) + ":";
    }
    if (json.contains("name")) records.by_name[LastPartOf(json.at("name"))] = schema;
  } else {
    return Compile(json.at("type"), records, depth + 1);
  }
  return schema;
}

Result<std::string_view> Take(std::string_view& bytes, uint64_t size) {
  if (size > bytes.size()) return Misfit();
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

Result<int64_t> TakeLong(std::string_view& bytes) {
  const auto value = TakeAvroLong(bytes);
  if (!value) return Misfit();
  return *value;
}

template <typename Real>
Status TakeReal(std::string_view& bytes, Bytes& out) {
  Real value = 0;
  TM_ASSIGN(const std::string_view stored, Take(bytes, sizeof value));
  std::memcpy(&value, stored.data(), sizeof value);
  out.Append(fmt::format(R"("{}")", value));
  return {};
}

Status TakeArray(const AvroSchema& element, std::string_view& bytes, Bytes& out) {
  out.Append('[');
  for (const size_t start = out.size();;) {
    TM_ASSIGN(int64_t count, TakeLong(bytes));
    if (count == 0) break;
    if (count < 0) TM_TRY(TakeLong(bytes));  // The block's size.
    for (; count != 0; count += count < 0 ? 1 : -1) {
      if (out.size() > start) out.Append(',');
      const size_t left = bytes.size();
      TM_TRY(element.TakeAsJson(bytes, out));
      // If elements took no bytes, the input's size would not limit how many there are.
      if (bytes.size() == left) return Foreign();
    }
  }
  out.Append(']');
  return {};
}

}  // namespace

std::optional<int64_t> TakeAvroLong(std::string_view& bytes) {
  uint64_t value = 0;
  for (size_t size = 0; size < bytes.size() && size < 10; ++size) {
    value |= static_cast<uint64_t>(bytes[size] & 0x7F) << (7 * size);
    if ((bytes[size] & 0x80) != 0) continue;
    bytes.remove_prefix(size + 1);
    return static_cast<int64_t>(value >> 1 ^ -(value & 1));
  }
  return std::nullopt;
}

Result<AvroSchema> AvroSchema::Parse(std::string_view text) {
  try {
    NamedRecords records;
    return Compile(Json::parse(text), records, 0);
  } catch (const Json::exception&) {
    return Foreign();
  }
}

Status AvroSchema::TakeAsJson(std::string_view& bytes, Bytes& out) const {
  if (kind == Kind::kArray) return TakeArray(parts.front(), bytes, out);
  if (kind == Kind::kNull) {
    out.Append("null");
  } else if (kind == Kind::kRecord) {
    out.Append('{');
    for (const AvroSchema& field : parts) {
      if (&field != parts.data()) out.Append(',');
      out.Append(field.label);
      TM_TRY(field.TakeAsJson(bytes, out));
    }
    out.Append('}');
  } else if (kind == Kind::kBoolean) {
    TM_ASSIGN(const std::string_view byte, Take(bytes, 1));
    out.Append(byte.front() == 0 ? "false" : "true");
  } else if (kind == Kind::kFloat || kind == Kind::kDouble) {
    return kind == Kind::kFloat ? TakeReal<float>(bytes, out) : TakeReal<double>(bytes, out);
  } else {
    TM_ASSIGN(const int64_t number, TakeLong(bytes));
    if (kind == Kind::kLong) {
      out.Append(std::to_string(number));
      return {};
    }
    const auto size = static_cast<uint64_t>(number);
    if (kind == Kind::kUnion)
      return size < parts.size() ? parts[size].TakeAsJson(bytes, out) : Misfit();
    TM_ASSIGN(const std::string_view contents, Take(bytes, size));
    std::string digits = "\\x";
    if (kind == Kind::kBytes) AppendHex(contents, digits);
    AppendJsonString(kind == Kind::kBytes ? digits : contents, out);
  }
  return {};
}

}  // namespace tidemark
