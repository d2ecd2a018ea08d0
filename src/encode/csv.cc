#include "base/simd.h"
#include "encode/formats.h"

namespace tidemark {
namespace {

constexpr std::string_view kNull = "NULL";

bool HasQuoteOrBreak(std::string_view text) {
  // JSON escapes these characters too, so its fast search can skip the text before the first.
  return text.find_first_of("\"\n\r", FindJsonEscape(text)) != std::string_view::npos;
}

// Without quotes, COPY would read the text NULL as a null, and `\.` as the end of the data.
bool NeedsQuotes(std::string_view text) {
  return text.empty() || text == kNull || text == "\\." ||
         text.find(',') != std::string_view::npos || HasQuoteOrBreak(text);
}

void WriteField(std::string_view text, Bytes& out) {
  if (!NeedsQuotes(text)) return out.Append(text);
  out.Append('"');
  for (size_t quote = text.find('"'); quote != std::string_view::npos; quote = text.find('"')) {
    out.Append(text.substr(0, quote + 1));
    out.Append('"');
    text.remove_prefix(quote + 1);
  }
  out.Append(text);
  out.Append('"');
}

// A message is one record, with no key and no line break.
class CsvEncoder final : public Encoder {
 public:
  Status Encode(const Row& row, MessageBatch& batch) override {
    Bytes& out = batch.bytes;
    const size_t offset = out.size();
    for (const Cell& cell : row.cells) {
      // Hidden columns come last.
      if (row.table->columns[&cell - row.cells.data()].is_hidden) break;
      if (&cell != row.cells.data()) out.Append(',');
      if (cell.is_null()) {
        out.Append(kNull);
      } else {
        WriteField(cell.text, out);
      }
    }
    EndMessage(row, offset, 0, batch);
    return {};
  }

  Result<std::string> EncodeResolved(Timestamp /*resolved*/, std::string_view /*topic*/) override {
    return Error{"resolved cannot be used with format=csv", "remove one of them"};
  }
};

}  // namespace

std::unique_ptr<Encoder> MakeCsvEncoder() { return std::make_unique<CsvEncoder>(); }

}  // namespace tidemark
