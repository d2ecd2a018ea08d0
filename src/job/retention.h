#pragma once

#include <cstdint>
#include <optional>

#include "spec/options.h"

namespace tidemark {

// What one feed holds back at its source.
struct RetainedHistory {
  Duration age{};  // The age of the oldest change that the feed still needs.
  uint64_t wal_bytes = 0;
  bool is_running = false;
  uint64_t unread_bytes = UINT64_MAX;  // See RetainedLog.
};

// Refuses to set a limit at which the feed would be given up at once.
Status CheckNewLimits(const JobOptions& old, const JobOptions& next,
                      const RetainedHistory& history);

// Decides when a feed holds back so much history that it is warned or given up. Reads no clock, and
// leaves it to the caller to act. For one thread at a time.
class RetentionWatch {
 public:
  // How long a feed that is found over a limit has to show that it is catching up.
  static constexpr Duration kReprieve = std::chrono::seconds(20);

  struct Verdict {
    std::optional<Error> warning;  // Set from half of a limit on.
    bool is_news = false;          // The warning is the first, or has become more urgent.
    bool gives_up = false;         // The feed is to be given up, and `warning` is the reason.
  };

  Verdict Judge(const JobOptions& options, const RetainedHistory& history, Instant now);
  // Notes that the source could not be measured. Meanwhile the feed may pass a limit unwarned and
  // through no fault of its own, so it can get a reprieve.
  void NoteUnmeasured() { has_seen_below_ = false; }

 private:
  bool IsSpared(double share, bool is_running, Instant now);

  bool has_seen_below_ = false;
  int warnings_ = 0;
  std::optional<Instant> spared_until_;
  double spared_share_ = 0;
};

}  // namespace tidemark
