#include "row/row.h"

#include "base/text.h"

namespace tidemark {

std::string KeyLabel(const Row& row) {
  std::vector<std::string> parts;
  parts.reserve(row.table->key.size());
  for (const size_t position : row.table->key) {
    parts.push_back(Abbreviate(row.cells[position].text, 100));
  }
  return "[" + Join(parts, ", ") + "]";
}

std::string PartitionLabel(const Row& notice) {
  if (notice.cells.empty()) return "";
  const std::string schema(notice.cells[0].text);
  return (schema == "public" ? "" : schema + ".") + std::string(notice.cells[1].text);
}

}  // namespace tidemark
