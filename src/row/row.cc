#include "row/row.h"

#include "base/text.h"
#include "base/utf8.h"

namespace tidemark {

void JoinKey(const TableVersion& table, std::span<const Cell> cells, std::string& key) {
  key.clear();
  for (const size_t position : table.key) key.append(cells[position].text) += '\0';
}

std::vector<std::string_view> SplitKey(std::string_view key) {
  std::vector<std::string_view> parts = Split(key, '\0');
  if (!parts.empty()) parts.pop_back();
  return parts;
}

std::string KeyLabel(const Row& row) {
  std::vector<std::string> parts;
  parts.reserve(row.table->key.size());
  for (const size_t position : row.table->key) {
    parts.push_back(AsUtf8(Abbreviate(row.cells[position].text, 100)));
  }
  return "[" + Join(parts, ", ") + "]";
}

std::string PartitionLabel(const Row& notice) {
  if (notice.cells.empty()) return "";
  const std::string schema(notice.cells[0].text);
  return (schema == "public" ? "" : schema + ".") + std::string(notice.cells[1].text);
}

namespace {

[[gnu::noinline]] Status CheckEachCell(const Row& row) {
  const auto is_invalid = [](const Cell& cell) {
    return !IsAscii(cell.text) && !IsUtf8(cell.text);
  };
  const auto unfit = [](const std::string& what) {
    return Error{"its " + what + " is not valid UTF-8", "", Retry::kAfterRemedy,
                 ErrorKind::kUnfitRow};
  };
  for (const auto& [table, cells] :
       {std::pair(row.table, row.cells), std::pair(row.before_table, row.before)}) {
    const auto cell = std::ranges::find_if(cells, is_invalid);
    if (cell != cells.end()) return unfit(table->columns[cell - cells.begin()].name);
  }
  return std::ranges::any_of(row.other_key, is_invalid) ? unfit("other key") : Status();
}

}  // namespace

[[gnu::flatten]] Status CheckUtf8(const Row& row) {
  bool is_ascii = true;
  for (const std::span<const Cell> cells : {row.cells, row.before, row.other_key}) {
    for (const Cell& cell : cells) is_ascii &= IsAscii(cell.text);
  }
  return is_ascii ? Status() : CheckEachCell(row);
}

}  // namespace tidemark
