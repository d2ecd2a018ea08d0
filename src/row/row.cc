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

}  // namespace tidemark
