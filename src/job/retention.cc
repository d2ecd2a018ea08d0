#include "job/retention.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tidemark {
namespace {

constexpr std::array kWarningShares{0.5, 0.75, 0.9, 1.0};
constexpr double kCalmShare = 0.4;

double ShareOf(auto used, auto limit) {
  return limit == 0 ? 0 : static_cast<double>(used) / static_cast<double>(limit);
}

}  // namespace

Status CheckNewLimits(const JobOptions& old, const JobOptions& next,
                      const RetainedHistory& history) {
  const bool is_too_old = next.history_age_max != old.history_age_max &&
                          ShareOf(history.age.count(), next.history_age_max.count()) >= 1;
  const bool is_too_large = next.retained_wal_max != old.retained_wal_max &&
                            ShareOf(history.wal_bytes, next.retained_wal_max) >= 1;
  if (!is_too_old && !is_too_large) return {};
  return Error{fmt::format("the job holds {} already, so that limit would give it up",
                           is_too_old ? FormatDuration(history.age) + " of history"
                                      : FormatBytes(history.wal_bytes) + " of log"),
               "give a higher one, or let the job catch up first"};
}

RetentionWatch::Verdict RetentionWatch::Judge(const JobOptions& options,
                                              const RetainedHistory& history, Instant now) {
  const double age_share = ShareOf(history.age.count(), options.history_age_max.count());
  // A running feed is not to blame for log that it has read and that the source still keeps.
  const uint64_t wal_bytes =
      history.is_running ? std::min(history.wal_bytes, history.unread_bytes) : history.wal_bytes;
  const double wal_share = ShareOf(wal_bytes, options.retained_wal_max);
  const double share = std::max(age_share, wal_share);
  if (share < 1) {
    has_seen_below_ = true;
    spared_until_.reset();
  }
  if (share < kCalmShare) warnings_ = 0;
  if (share < kWarningShares.front()) return {};

  const std::string held =
      wal_share > age_share
          ? fmt::format("holds {} of the server's log, and max_retained_wal is {}",
                        FormatBytes(wal_bytes), FormatBytes(options.retained_wal_max))
          : fmt::format("holds back {} of history, and gc_protect_expires_after is {}",
                        FormatDuration(history.age), FormatDuration(options.history_age_max));
  if (share >= 1 && !IsSpared(share, history.is_running, now)) {
    return {Error{"the feed was given up, to protect its source: it " + held,
                  "its consumers have missed changes; clear their copy, and create the feed again",
                  Retry::kNever},
            true, true};
  }
  const auto due =
      static_cast<int>(std::ranges::upper_bound(kWarningShares, share) - kWarningShares.begin());
  const bool is_news = due > warnings_;
  warnings_ = std::max(warnings_, due);
  return {Error{fmt::format("the feed {}, at which it is given up", held),
                "get it moving, or raise the limit"},
          is_news};
}

bool RetentionWatch::IsSpared(double share, bool is_running, Instant now) {
  if (has_seen_below_ || !is_running) return false;
  if (spared_until_ && now < *spared_until_) return true;
  if (spared_until_ && share >= spared_share_) return false;
  spared_until_ = now + kReprieve;
  spared_share_ = share;
  return true;
}

}  // namespace tidemark
