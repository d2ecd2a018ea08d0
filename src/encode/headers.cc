// Implements the option headers_json_column_name.

#include <fmt/format.h>

#include "encode/formats.h"
#include "sql/value/jsonb.h"

namespace tidemark {
namespace {

// Removes and returns the name or the value at the start of `members`, which is a jsonb object's
// text after its opening brace.
std::string_view TakePart(std::string_view& members) {
  size_t end = 0;
  bool in_string = false;
  for (size_t depth = 0; end < members.size(); ++end) {
    const char c = members[end];
    if (c == '"') in_string = !in_string;
    if (c == '\\') ++end;
    if (in_string) continue;
    if (depth == 0 && (c == ':' || c == ',' || c == '}')) break;
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
  }
  const std::string_view part = members.substr(0, end);
  members.remove_prefix(std::min(end + 2, members.size()));
  return part;
}

// A string loses its quotes. Other values stay JSON.
std::string_view Unquoted(std::string_view json, std::string& scratch) {
  if (!json.starts_with('"')) return json;
  if (json.find('\\') == std::string_view::npos) return json.substr(1, json.size() - 2);
  return scratch = sql::jsonb::AsText(json).value_or("");
}

class HeaderEncoder final : public Encoder {
 public:
  HeaderEncoder(std::unique_ptr<Encoder> inner, std::string column)
      : inner_(std::move(inner)), column_(std::move(column)) {}

  Status Encode(const Row& row, MessageBatch& batch) override {
    if (row.table != table_) {
      TM_ASSIGN(position_, FindHeadersColumn(*row.table, column_));
      table_ = row.table;
    }
    TM_TRY(inner_->Encode(row, batch));
    std::string_view members = row.cells[position_].text;
    if (members.empty() || members == "null" || members == "{}") return {};
    if (!members.starts_with('{')) {
      return Error{
          fmt::format("the column {} holds no JSON object, so it makes no headers", column_),
          "keep objects in it", Retry::kAfterRemedy, ErrorKind::kUnfitRow};
    }
    for (members.remove_prefix(1); !members.empty();) {
      const std::string_view name = Unquoted(TakePart(members), name_);
      const std::string_view value = TakePart(members);
      if (value != "null") batch.AddHeader(name, Unquoted(value, value_));
    }
    return {};
  }

  Status EncodeNotice(const Row& notice, MessageBatch& batch) override {
    return inner_->EncodeNotice(notice, batch);
  }

  Result<std::string> EncodeResolved(Timestamp resolved, std::string_view topic) override {
    return inner_->EncodeResolved(resolved, topic);
  }

 private:
  const std::unique_ptr<Encoder> inner_;
  const std::string column_;
  const TableVersion* table_ = nullptr;
  size_t position_ = 0;  // The position of `column_` in `table_`.
  std::string name_;
  std::string value_;
};

}  // namespace

Result<size_t> FindHeadersColumn(const TableVersion& table, const std::string& column) {
  const auto position = table.FindColumn(column);
  if (position && table.columns[*position].type.kind == TypeKind::kJsonb) return *position;
  return Error{fmt::format("{} has no jsonb column named {}", table.topic, column),
               "correct headers_json_column_name, or give that table a feed without it"};
}

std::unique_ptr<Encoder> WithHeaders(std::unique_ptr<Encoder> inner, std::string column) {
  return std::make_unique<HeaderEncoder>(std::move(inner), std::move(column));
}

}  // namespace tidemark
