#include "encode/removal.h"

#include <absl/strings/str_replace.h>
#include <simdjson.h>

#include <optional>
#include <utility>
#include <vector>

#include "base/text.h"
#include "encode/avro/value.h"

namespace tidemark {

struct RemovalEncoder::Parser {
  void Load(std::string_view json) {
    size = json.size();
    padded.assign(json).append(simdjson::SIMDJSON_PADDING, ' ');
  }

  // Returns the text at a JSON pointer, which is valid until the next Load.
  std::optional<std::string_view> Find(const std::string& pointer) {
    auto document = parser.iterate(padded.data(), size, padded.size());
    std::string_view text;
    if (simdjson::to_json_string(document.at_pointer(pointer)).get(text) != 0) return std::nullopt;
    return Trim(text);
  }

  simdjson::ondemand::parser parser;
  std::string padded;
  size_t size = 0;
};

namespace {

std::string PointerTo(std::string_view member) {
  return "/" + absl::StrReplaceAll(std::string(member), {{"~", "~0"}, {"/", "~1"}});
}

}  // namespace

RemovalEncoder::RemovalEncoder(EncoderOptions options, std::unique_ptr<Encoder> encoder)
    : options_(std::move(options)),
      parser_(std::make_unique<Parser>()),
      encoder_(std::move(encoder)) {}

RemovalEncoder::~RemovalEncoder() = default;

bool RemovalEncoder::MayHoldRow(std::string_view value, Timestamp removal) {
  if (value.empty()) return false;
  if (options_.format != Format::kJson) return true;
  parser_->Load(value);
  const std::string top = options_.wraps_payloads() ? "/payload" : "";
  const bool is_flat = options_.envelope == Envelope::kBare || options_.envelope == Envelope::kRow;
  if (is_flat ? parser_->Find("/__crdb__/deleted") == "true"
              : parser_->Find(top + "/after") == "null") {
    return false;
  }
  // After a crash, the sink may have rows that followed the removal.
  const char* place = options_.envelope == Envelope::kWrapped ? "/updated" : "/source/ts_hlc";
  const std::string_view quoted =
      parser_->Find(is_flat ? "/__crdb__/updated" : top + place).value_or("");
  return quoted.size() < 2 || Timestamp::Parse(quoted.substr(1, quoted.size() - 2)) < removal;
}

Status RemovalEncoder::EncodeDelete(const TableVersion& table, Timestamp removal,
                                    std::string_view key, MessageBatch& batch) {
  std::vector<Cell> cells(table.columns.size());
  if (options_.format == Format::kJson && options_.key_column.empty()) {
    parser_->Load(key);
    const std::string top =
        options_.enriched_schema || options_.key_converter() == Converter::kJsonWithSchemas
            ? "/payload"
            : "";
    for (size_t part = 0; part < table.key.size(); ++part) {
      const size_t position = table.key[part];
      const auto text =
          parser_->Find(top + PointerTo(key.starts_with('[') ? std::to_string(part)
                                                             : table.columns[position].name));
      if (text) cells[position] = Cell::Text(*text);
    }
  }
  return encoder_->Encode({Operation::kDelete, removal.Prev(), &WithEncodedKey(table), cells},
                          batch);
}

const TableVersion& RemovalEncoder::WithEncodedKey(const TableVersion& table) {
  if (std::exchange(last_, &table) != &table) {
    TableVersion& copy = versions_.emplace_back(table);
    for (const size_t position : copy.key) copy.columns[position].is_encoded = true;
  }
  return versions_.back();
}

// In Avro, the key is the resolved message's own record with a null timestamp.
std::string KeyForResolved(std::string_view resolved, const EncoderOptions& options) {
  constexpr size_t kFrameBytes = 5;
  if (options.format != Format::kAvro) return R"({"__crdb__": "resolved"})";
  return std::string(resolved.substr(0, kFrameBytes)) + kAvroNull;
}

}  // namespace tidemark
