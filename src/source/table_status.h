#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tidemark {

// Why a table cannot be followed or scanned now. The feed's other tables go on.
struct TableTrouble {
  std::string table;
  Error error;
  int64_t blocking_pid = 0;  // The database's session that is in the way. Zero if none is known.

  std::string ToString() const;
};

// Tells the user about a running feed's tables. For any number of threads.
class TableStatus {
 public:
  // Replaces the warnings, such as of a name with no table or of a table that a pattern skips, and
  // logs those that are new.
  void SetWarnings(const std::vector<Error>& warnings);
  // Logs why a rescan has ended early, and keeps that as a warning until the next rescan begins.
  void NoteFailedRescan(const std::string& table, const Error& reason);
  void ForgetFailedRescan();
  // One line for a job's status, or nothing if there is no warning.
  std::optional<std::string> SummarizeWarnings() const;

  // Replaces the troubles, and logs those that begin or end.
  void SetTroubles(std::vector<TableTrouble> troubles);
  // Call this when the feed stops, since nothing then notices that a table is mended.
  void ForgetTroubles();
  // Returns the first hundred.
  std::vector<TableTrouble> troubles() const;

 private:
  mutable std::mutex mutex_;
  std::set<std::string> warnings_;
  std::optional<std::string> failed_rescan_;
  std::vector<TableTrouble> troubles_;
};

Error TableIsGone(std::string_view name);

}  // namespace tidemark
