#pragma once

#include <functional>
#include <string>

#include "sink/sql/schema/labels.h"

namespace tidemark::mirror {

// The source has held each row that the mirror writes. So a copy that refuses one stands for
// something that the source did not have at that time, and has to give way.
struct Refused {
  const std::string& table;
  const Error& error;
  pg::Culprit culprit;
  std::function<Result<const Reading*>()> read_source;
  Connect connect;
  // Writes the row again. An error of the kind kUnfitRow leaves the transaction usable.
  std::function<Status()> retry;
};

enum class Mended : uint8_t { kNothing, kSomething, kWritten };

// Removes one cause of the refusal, inside the open transaction. The editor's scope has the table.
Result<Mended> Mend(Editor& editor, const Refused& refused);

// Whether Mend gives the same result for each row that the culprit refuses.
inline bool IsAlwaysAlike(const pg::Culprit& culprit) {
  return !culprit.constraint.empty() || !culprit.column.empty() ||
         (culprit.sqlstate.starts_with("22") && culprit.sqlstate != "22P02");
}

}  // namespace tidemark::mirror
