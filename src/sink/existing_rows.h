#pragma once

#include <cstdint>

#include "base/text.h"
#include "base/uri.h"

namespace tidemark {

// What a scan does about the rows that a table already has in a sink that keeps copies.
enum class ExistingRows : uint8_t { kRefuse, kReplace, kKeep };

inline Result<ExistingRows> ReadExistingRows(const Uri& uri) {
  const auto word = uri.Find("existing_rows");
  if (!word) return ExistingRows::kRefuse;
  if (word == "replace") return ExistingRows::kReplace;
  if (word == "keep") return ExistingRows::kKeep;
  return Error{"existing_rows cannot be '" + Abbreviate(*word, 40) + "'", "use replace or keep"};
}

// The error for a scan into `table`, which has rows.
inline Error HasRowsAlready(const std::string& table, bool has_key) {
  if (!has_key) {
    return {table + " has rows already and no key, so a scan would double them",
            "empty it, or add existing_rows=replace to the sink's URI"};
  }
  return {table + " has rows already, and those that the source lacks would stay for ever",
          "add existing_rows=replace to the sink's URI to remove them, or existing_rows=keep"};
}

}  // namespace tidemark
