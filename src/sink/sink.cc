#include "sink/sink.h"

#include "base/text.h"

namespace tidemark {

std::string KeyLabel(std::string_view key, std::string_view packed_row) {
  if (packed_row.empty()) return Abbreviate(key, 200);
  return KeyLabel(RowReader().Unpack(packed_row));
}

}  // namespace tidemark
