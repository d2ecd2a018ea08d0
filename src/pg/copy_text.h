#pragma once

#include <span>
#include <string_view>

#include "base/bytes.h"
#include "row/row.h"

namespace tidemark::pg {

// Splits one line of COPY's text format, with its newline, into exactly `cells.size()` cells, which
// point into `line` or `scratch`. Returns false if the line has another shape.
bool SplitCopyLine(std::string_view line, std::span<Cell> cells, Bytes& scratch);

// Appends a value that is not null, escaped for COPY's text format.
void AppendCopyText(std::string_view text, Bytes& out);

}  // namespace tidemark::pg
