#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sql/ast.h"
#include "sql/value/value.h"

// The text and CSV formats of COPY.
namespace tidemark::sql {

struct Field {
  std::string text;
  bool is_null = false;
  bool is_quoted = false;
};

// Splits COPY's data into records, and passes each to `visit`. The data may arrive cut anywhere. A
// line ends with LF, CRLF or CR, and the last line need not end. A byte order mark at the start is
// dropped. For one thread. Discard the reader after an error.
class RecordReader {
 public:
  using Visit = std::function<Status(std::span<Field> record)>;

  RecordReader(ast::CopyFormat format, Visit visit);

  Status Read(std::string_view bytes);
  Status Finish();
  // The line on which the current record starts, counted from one.
  size_t line() const { return record_line_; }

 private:
  enum class State : uint8_t { kPlain, kQuoted, kEscapeInQuotes, kBackslash, kAfterReturn };

  Status Take(char c);
  Status TakePlain(char c);
  Status EndField();
  Status EndRecord();
  std::string& text() { return fields_[count_].text; }

  const ast::CopyFormat format_;
  const Visit visit_;
  std::string specials_;
  // The first bytes, held back until there are enough to check for a byte order mark.
  std::optional<std::string> head_ = "";
  State state_ = State::kPlain;
  std::vector<Field> fields_{1};
  size_t count_ = 0;  // The number of finished fields in the current record.
  size_t record_bytes_ = 0;
  size_t line_ = 1;
  size_t record_line_ = 1;
  bool saw_end_mark_ = false;
};

// Appends `row` as one line. `types` has one type for each value.
void AppendRecord(std::span<const Value> row, std::span<const DataType> types,
                  const ast::CopyFormat& format, std::string& out);

}  // namespace tidemark::sql
