#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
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

  // The error, with the table and the session in its cause.
  Error ToError() const;
};

// Tells the user about a running feed's tables. For any number of threads.
class TableStatus {
 public:
  // Keeps warnings out of the log, for a feed that is only being tried. Call it before all else.
  void Mute() { is_muted_ = true; }

  // Replaces the warnings, such as of a name with no table or of a table that a pattern skips, and
  // logs those that are new.
  void SetWarnings(const std::vector<Error>& warnings);
  // Logs why a rescan has ended early, and keeps that as a warning until the next rescan begins.
  void NoteFailedRescan(const std::string& table, const Error& reason);
  void ForgetFailedRescan();
  // Returns the first hundred.
  std::vector<Error> warnings() const;

  // Says what a new feed is waiting for. An empty `wait` says that the wait is over.
  void SetStartWait(std::optional<Error> wait);
  std::optional<Error> start_wait() const;

  // Replaces the troubles, and logs those that begin or end.
  void SetTroubles(std::vector<TableTrouble> troubles);
  // Call this when the feed stops, since nothing then notices that a table is mended.
  void ForgetTroubles();
  // Returns the first hundred.
  std::vector<TableTrouble> troubles() const;

 private:
  bool is_muted_ = false;
  mutable std::mutex mutex_;
  std::map<std::string, Error> warnings_;  // By cause.
  std::optional<Error> failed_rescan_;
  std::optional<Error> start_wait_;
  std::vector<TableTrouble> troubles_;
};

Error TableIsGone(std::string_view name);

}  // namespace tidemark
