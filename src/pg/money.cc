#include "pg/money.h"

#include <absl/strings/str_replace.h>
#include <algorithm>
#include <deque>
#include <iterator>
#include <span>
#include <vector>

#include "base/text.h"
#include "row/literal.h"

namespace tidemark::pg {
namespace {

std::string PlainAmount(std::string_view text, Currency from, char point) {
  std::string digits;
  std::ranges::copy_if(text, std::back_inserter(digits), IsDigit);
  if (std::ssize(digits) <= from.decimals) return std::string(text);
  digits.insert(digits.end() - from.decimals, point);
  digits.resize(digits.find_last_not_of('0') + 1);
  if (digits.back() == point) digits.pop_back();
  return text.find_first_of("-(") == std::string_view::npos ? digits : "-" + digits;
}

std::string QuotedMember(const Cell& member, const Type& type, Currency from, char point) {
  const std::string text = WithPlainAmounts(member.text, type, from, point);
  return '"' + absl::StrReplaceAll(text, {{"\"", "\\\""}, {"\\", "\\\\"}}) + '"';
}

std::string PlainArray(std::string_view text, const Type& type, Currency from, char point) {
  using enum ArrayReader::Token;
  std::string array(text.substr(0, text.find('{')));  // Starts with the array's bounds, if any.
  Bytes scratch;
  ArrayReader reader(text, type.delimiter, scratch);
  for (auto token = reader.Next(); token != kEnd; token = reader.Next()) {
    if (token == kMalformed) return std::string(text);
    if (token != kClose && !array.empty() && !array.ends_with('{') && !array.ends_with('=')) {
      array += type.delimiter;
    }
    if (token != kElement) {
      array += token == kOpen ? '{' : '}';
    } else {
      const Cell& element = reader.element();
      array +=
          element.is_null() ? "NULL" : QuotedMember(element, type.members.front(), from, point);
    }
  }
  return array;
}

}  // namespace

bool HoldsMoney(const Type& type) {
  return type.kind == TypeKind::kMoney || std::ranges::any_of(type.members, HoldsMoney);
}

Currency Currency::Of(std::string_view sample) {
  const auto digits = static_cast<int>(std::ranges::count_if(sample, IsDigit));
  if (digits == 0) return {};
  return {digits - 1, digits == 1 ? '.' : sample[sample.find('1') + 1]};
}

std::string WithPlainAmounts(std::string_view text, const Type& type, Currency from, char point) {
  if (!HoldsMoney(type)) return std::string(text);
  if (type.kind == TypeKind::kMoney) return PlainAmount(text, from, point);
  if (type.kind == TypeKind::kArray) return PlainArray(text, type, from, point);
  Bytes scratch;
  std::vector<Cell> fields(type.members.size());
  if (!SplitComposite(text, fields, scratch)) return std::string(text);
  std::string composite;
  for (size_t place = 0; place < fields.size(); ++place) {
    composite += place == 0 ? '(' : ',';
    if (!fields[place].is_null())
      composite += QuotedMember(fields[place], type.members[place], from, point);
  }
  return composite + ')';
}

RowBatch WithPlainAmounts(const RowBatch& rows, Currency from, char point) {
  RowBatch plain;
  RowReader reader;
  std::deque<std::string> texts;
  std::vector<Cell> cells;
  std::vector<Cell> before;
  const auto convert = [&](std::span<const Cell>& given, const TableVersion* table,
                           std::vector<Cell>& own) {
    own.assign(given.begin(), given.end());
    for (size_t position = 0; position < own.size(); ++position) {
      const Type& type = table->columns[position].type;
      if (own[position].state != Cell::State::kText || !HoldsMoney(type)) continue;
      own[position].text =
          texts.emplace_back(WithPlainAmounts(own[position].text, type, from, point));
    }
    given = own;
  };
  for (size_t offset = 0; const Row* next = reader.Next(rows, offset); texts.clear()) {
    Row row = *next;
    if (!IsNotice(row.operation)) {
      convert(row.cells, row.table, cells);
      convert(row.before, row.before_table, before);
    }
    plain.Append(row);
  }
  return plain;
}

}  // namespace tidemark::pg
