#include "columnar/feed_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/dump_json.h"
#include "base/json_string.h"
#include "base/stored_json.h"
#include "base/text.h"
#include "columnar/record.h"
#include "columnar/schema.h"
#include "columnar/value_text.h"

namespace tidemark::columnar {

std::string FeedFileSchema::ToString() const {
  return DumpJson({{"fields", fields}, {"key", key}});
}

Result<FeedFileSchema> FeedFileSchema::Parse(std::string_view text) {
  const Error foreign{"its schema is not one that a feed writes", "", Retry::kNever,
                      ErrorKind::kUnfitRow};
  try {
    const auto json = ParseStoredJson(text, kDefaultMembers);
    FeedFileSchema schema{json.at("fields"), json.at("key")};
    const auto is_field = [&](size_t place) { return place < schema.fields.size(); };
    if (!std::ranges::all_of(schema.key, is_field)) return foreign;
    return schema;
  } catch (const std::exception&) {
    return foreign;
  }
}

std::string FeedFileSchema::AsMessage(std::string_view record) const {
  std::vector<std::string_view> values;
  const char* at = record.data();
  TakeRecord(fields, at, values);
  std::vector<std::string> after;
  std::vector<std::string> members;
  bool is_delete = false;
  for (size_t place = 0; place < fields.size(); ++place) {
    const Field& field = fields[place];
    const std::string json = ValueAsJson(field, values[place]);
    std::string_view name = field.name;
    if (name == kNotice && !IsNull(values[place])) return ValueAsText(field, values[place]);
    if (name == kEventType) is_delete = json == R"("d")";
    auto& list = ConsumePrefix(name, kExtraPrefix) ? members : after;
    list.push_back(JsonString(name) + ":" + json);
  }
  std::vector<std::string> parts;
  for (const size_t place : key) parts.push_back(ValueAsJson(fields[place], values[place]));
  if (!parts.empty()) members.push_back(fmt::format(R"("key":[{}])", Join(parts, ",")));
  if (!is_delete) members.push_back(fmt::format(R"("after":{{{}}})", Join(after, ",")));
  return "{" + Join(members, ",") + "}";
}

}  // namespace tidemark::columnar
