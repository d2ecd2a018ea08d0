#include "store/descriptor.h"

#include <algorithm>

#include "base/text.h"
#include "sql/parser.h"

namespace tidemark::store {
namespace {

void Overlay(const Descriptor& table, std::string_view stored, std::span<Cell> cells) {
  ForEachCell(stored, [&](size_t id, Cell cell) {
    if (id < table.positions.size() && table.positions[id] < cells.size()) {
      cells[table.positions[id]] = cell;
    }
  });
}

// Writes a descriptor's stored form: a list of fields, each a length and its bytes. Numbers are in
// decimal.
class FieldWriter {
 public:
  void operator()(const std::string& text) {
    AppendVarint(text.size(), stored_);
    stored_ += text;
  }
  void operator()(std::integral auto number) { (*this)(std::to_string(number)); }
  void operator()(sql::DataType type) { All(type.oid(), type.modifier); }
  void operator()(const std::optional<std::string>& text) {
    All(text.has_value(), text.value_or(""));
  }
  void Count(const auto& list) { (*this)(list.size()); }
  void All(const auto&... fields) { ((*this)(fields), ...); }

  std::string Take() { return std::move(stored_); }

 private:
  std::string stored_;
};

// Reads what FieldWriter wrote. After a malformed field, finished() is false.
class FieldReader {
 public:
  explicit FieldReader(std::string_view stored) : rest_(stored) {}

  void operator()(std::string& text) {
    ok_ &= !rest_.empty();
    const size_t size = TakeVarint(rest_);
    text = rest_.substr(0, size);
    ok_ &= text.size() == size;
    rest_.remove_prefix(text.size());
  }
  template <std::integral Integer>
  void operator()(Integer& number) {
    std::string text;
    (*this)(text);
    const auto parsed = ParseNumber<int64_t>(text);
    ok_ &= parsed.has_value();
    number = static_cast<Integer>(parsed.value_or(0));
  }
  void operator()(sql::DataType& type) {
    uint32_t oid = 0;
    (*this)(oid);
    type = sql::DataType::FromOid(oid).value_or(sql::DataType{});
    ok_ &= !type.is_unknown();
    (*this)(type.modifier);
  }
  void operator()(std::optional<std::string>& text) {
    bool present = false;
    All(present, text.emplace());
    if (!present) text.reset();
  }
  void Count(auto& list) {
    size_t count = 0;
    (*this)(count);
    list.resize(std::min(count, rest_.size()));
  }
  void All(auto&... fields) { ((*this)(fields), ...); }

  bool finished() const { return ok_ && rest_.empty(); }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

// The order of the stored fields.
void VisitFields(auto& table, auto& visit) {
  visit.All(table.id, table.version, table.valid_from.wall_nanos, table.valid_from.logical,
            table.dropped, table.name, table.storage_id, table.key_name, table.last_column_id);
  visit.Count(table.columns);
  for (auto& column : table.columns) {
    visit.All(column.id, column.name, column.type, column.not_null, column.family,
              column.sequence_id, column.default_sql, column.missing);
  }
  visit.Count(table.key);
  for (auto& position : table.key) visit(position);
  visit.Count(table.families);
  for (auto& family : table.families) visit(family);
}

bool IsConsistent(const Descriptor& table) {
  constexpr uint32_t kColumnIdMax = 1 << 24;  // Far more than all the ALTERs of a table's life use.
  const auto has_place = [&](const ColumnDescriptor& column) {
    return column.id <= table.last_column_id && column.family < table.families.size();
  };
  return table.last_column_id <= kColumnIdMax && std::ranges::all_of(table.columns, has_place) &&
         std::ranges::all_of(table.key, [&](size_t place) { return place < table.columns.size(); });
}

}  // namespace

Status Descriptor::Complete() {
  positions.assign(last_column_id + 1, UINT32_MAX);
  for (uint32_t position = 0; position < columns.size(); ++position) {
    ColumnDescriptor& column = columns[position];
    positions.at(column.id) = position;
    if (column.default_sql.empty() || column.parsed_default != nullptr) continue;
    TM_ASSIGN(sql::ast::Expr parsed, sql::ParseExpression(column.default_sql));
    column.parsed_default = std::make_shared<sql::ast::Expr>(std::move(parsed));
  }
  return {};
}

std::optional<size_t> Descriptor::FindColumn(std::string_view wanted) const {
  const auto found = std::ranges::find(columns, wanted, &ColumnDescriptor::name);
  return found == columns.end() ? std::nullopt : std::optional<size_t>(found - columns.begin());
}

bool Descriptor::IsKey(size_t position) const { return std::ranges::count(key, position) != 0; }

void Descriptor::Decode(std::string_view stored, std::span<Cell> cells) const {
  for (size_t position = 0; position < cells.size(); ++position) {
    const std::optional<std::string>& missing = columns[position].missing;
    cells[position] = missing ? Cell::Text(*missing) : Cell{};
  }
  Overlay(*this, stored, cells);
}

void Descriptor::DecodeKey(std::string_view stored, std::span<Cell> cells) const {
  std::ranges::fill(cells, Cell{});
  Overlay(*this, stored, cells);
}

std::string Descriptor::DescribeKey(std::span<const Cell> cells) const {
  std::vector<std::string> parts;
  for (const size_t position : key) {
    if (!cells[position].is_null()) parts.push_back(Abbreviate(cells[position].text, 100));
  }
  return "(" + Join(parts, ", ") + ")";
}

std::string Descriptor::Serialize() const {
  FieldWriter writer;
  VisitFields(*this, writer);
  return writer.Take();
}

Result<Descriptor> Descriptor::Parse(std::string_view stored) {
  Descriptor table;
  FieldReader reader(stored);
  VisitFields(table, reader);
  if (!reader.finished() || !IsConsistent(table)) {
    return Error{"a table's definition is damaged", "restore the store from a copy"};
  }
  TM_TRY(table.Complete());
  return table;
}

}  // namespace tidemark::store
