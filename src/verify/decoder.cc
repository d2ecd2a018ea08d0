#include "verify/decoder.h"

#include <simdjson.h>

#include <algorithm>
#include <vector>

#include <array>
#include "base/text.h"
#include "row/names.h"
#include "sql/value/jsonb.h"

namespace tidemark::verify {

namespace json = simdjson::ondemand;

struct Decoder::Parser {
  json::parser parser;
  std::string padded;
};

// The parts of an object or an array, each as it is written.
class Decoder::Members {
 public:
  struct Member {
    std::string name;
    std::string_view text;
  };

  // The result points into `text`. An empty text or a null has no parts.
  static Result<Members> Of(std::string_view text, Parser& state) {
    Members members;
    if (text.empty() || text == "null") return members;
    std::string& padded = state.padded;
    padded.assign(text).append(simdjson::SIMDJSON_PADDING, ' ');
    const auto add = [&](std::string_view name, json::value value) {
      const std::string_view part = Trim(simdjson::to_json_string(value).value());
      members.list.push_back(
          {std::string(name), text.substr(part.data() - padded.data(), part.size())});
    };
    try {
      json::document document = state.parser.iterate(padded.data(), text.size(), padded.size());
      if (text.front() == '[') {
        for (json::value element : document.get_array()) add("", element);
      } else {
        for (json::field field : document.get_object()) {
          const std::string_view name = field.unescaped_key();
          add(name, field.value());
        }
      }
      if (document.current_location().error() == simdjson::OUT_OF_BOUNDS) return members;
    } catch (const simdjson::simdjson_error&) {  // NOLINT(bugprone-empty-catch): see below.
    }
    return Error{"it is not valid JSON"};
  }

  // Returns an empty text if the member is missing or null.
  std::string_view operator[](std::string_view name) const {
    const auto found = std::ranges::find(list, name, &Member::name);
    return found == list.end() || found->text == "null" ? std::string_view() : found->text;
  }

  std::vector<Member> list;
};

namespace {

std::string TextOf(std::string_view string) {
  return string.size() < 2 || !string.starts_with('"') ? ""
                                                       : sql::jsonb::AsText(string).value_or("");
}

// Debezium's stand-in for a large value, as a text, as bytes in JSON and in Avro, or as integers.
bool IsPlaceholder(std::string_view json) {
  constexpr std::array<std::string_view, 4> kForms{
      "__debezium_unavailable_value", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ",
      "5f5f646562657a69756d5f756e61", "[95,95,100,101,98,101,122,105,117,109,95"};
  return std::ranges::any_of(kForms, [&](std::string_view form) { return json.find(form) <= 4; });
}

Result<Timestamp> TimestampOf(std::string_view string) {
  const auto timestamp = Timestamp::Parse(TextOf(string));
  if (!timestamp) return Error{"it has no timestamp"};
  return *timestamp;
}

}  // namespace

Decoder::Decoder(const EncoderOptions& options, Names& columns)
    : envelope_(options.format == Format::kParquet ? Envelope::kWrapped : options.envelope),
      is_avro_(options.format == Format::kAvro),
      has_schemas_(options.wraps_payloads()),
      names_shard_(options.shard_in_value),
      columns_(columns),
      parser_(std::make_unique<Parser>()) {}

Decoder::~Decoder() = default;

Result<Entry> Decoder::Decode(std::string_view key, std::string_view value) {
  using enum Entry::Kind;
  if (value.empty() && envelope_ == Envelope::kDebezium) return Entry{kOther};
  TM_ASSIGN(value, Unwrap(value));
  TM_ASSIGN(const Members top, Members::Of(value, *parser_));
  // A bare row keeps its metadata under __crdb__, since any other name may be a column's.
  const bool is_flat = envelope_ == Envelope::kBare && !is_avro_ && !top["__crdb__"].empty();
  TM_ASSIGN(const Members inner, Members::Of(top[is_flat ? "__crdb__" : "source"], *parser_));
  const Members& metadata = is_flat ? inner : top;

  Entry entry{.topic = TextOf(metadata["topic"])};
  if (!metadata["resolved"].empty()) {
    TM_ASSIGN(entry.timestamp, TimestampOf(metadata["resolved"]));
    entry.kind = kResolved;
    return entry;
  }
  if (envelope_ == Envelope::kDebezium && !top["status"].empty()) return Entry{kOther};
  entry.seq =
      ParseNumber<uint32_t>(metadata["seq"].empty() ? inner["seq"] : metadata["seq"]).value_or(0);
  TM_ASSIGN(entry.timestamp,
            TimestampOf(metadata["updated"].empty() ? inner["ts_hlc"] : metadata["updated"]));
  const std::string_view notice = metadata[metadata["drop"].empty() ? "truncate" : "drop"];
  if (!notice.empty() || metadata["op"] == R"("t")") {
    TM_ASSIGN(const Members place, Members::Of(notice, *parser_));
    entry.kind =
        place["partition"].empty() && place["shard"].empty() ? kRemoval : kPartitionRemoval;
    if (!notice.empty()) entry.topic = TextOf(place["table"]);
    return entry;
  }

  const bool has_seq =
      !metadata["seq"].empty() || !inner["seq"].empty() || envelope_ == Envelope::kDebezium;
  if (key.empty() && metadata["key"].empty() && has_seq) return Entry{kOther};
  TM_TRY(ReadKey(key.empty() ? metadata["key"] : key, entry));
  if (names_shard_) entry.key.append(" on shard ").append(metadata["shard"]);
  const bool is_bare = envelope_ == Envelope::kBare;
  const std::string_view row = is_flat ? value : top[is_bare ? "record" : "after"];
  TM_TRY(ReadRow(row, metadata, entry));
  if (row.empty() || metadata["deleted"] == "true") entry.kind = kDelete;
  return entry;
}

Result<Entry> Decoder::DecodeDeadLetter(std::string_view letter) {
  TM_ASSIGN(const Members top, Members::Of(letter, *parser_));
  TM_ASSIGN(const Members value, Members::Of(top["value"], *parser_));
  Entry entry{.kind = Entry::Kind::kDeadLetter, .topic = TextOf(top["topic"])};
  TM_TRY(ReadKey(top["key"], entry));
  if (names_shard_) entry.key.append(" on shard ").append(value["shard"]);
  return entry;
}

Status Decoder::ReadRow(std::string_view row, const Members& metadata, Entry& entry) {
  TM_ASSIGN(const Members cells, Members::Of(row, *parser_));
  for (const auto& [name, text] : cells.list) {
    if (name == "__crdb__" && envelope_ == Envelope::kBare && !is_avro_) continue;
    if (envelope_ == Envelope::kDebezium && IsPlaceholder(text)) {
      entry.digest.push_back({columns_.NumberOf(name), Field::State::kUnavailable});
      continue;
    }
    entry.digest.push_back(
        Field::Of(columns_.NumberOf(name), text == "null" ? std::nullopt : std::optional(text)));
  }
  TM_ASSIGN(const Members unavailable, Members::Of(metadata["unavailable"], *parser_));
  for (const Members::Member& member : unavailable.list) {
    const std::string name = TextOf(member.text);
    const uint32_t column = columns_.NumberOf(is_avro_ ? EscapeAvroName(name) : name);
    std::erase_if(entry.digest, [&](const Field& field) { return field.name == column; });
    entry.digest.push_back({column, Field::State::kUnavailable});
  }
  return {};
}

Status Decoder::ReadKey(std::string_view key, Entry& entry) {
  TM_ASSIGN(key, Unwrap(key));
  TM_ASSIGN(const Members parts, Members::Of(key, *parser_));
  if (parts.list.empty()) return Error{"it has no key"};
  for (const Members::Member& part : parts.list) {
    entry.key += entry.key.empty() ? "[" : ", ";
    entry.key += part.text;
  }
  entry.key += ']';
  return {};
}

Result<std::string_view> Decoder::Unwrap(std::string_view message) {
  if (!has_schemas_) return message;
  TM_ASSIGN(const Members outer, Members::Of(message, *parser_));
  return outer["payload"].empty() || outer["schema"].empty() ? message : outer["payload"];
}

}  // namespace tidemark::verify
