#include "feed/table_rates.h"

#include <utility>

namespace tidemark {

void TableRates::Add(const MessagesByTable& flushed, Instant now) {
  for (const auto& [table, messages] : flushed) tables_[table].total += messages;
  flushed_ = now;
  if (now - start_ < window_) return;
  previous_start_ = std::exchange(start_, now);
  for (auto& [table, counts] : tables_)
    counts.at_previous_start = std::exchange(counts.at_start, counts.total);
}

void TableRates::Restart(Duration window, Instant now) {
  window_ = window;
  previous_start_ = start_ = flushed_ = now;
  for (auto& [table, counts] : tables_) counts.at_previous_start = counts.at_start = counts.total;
}

std::map<uint32_t, TableFlow> TableRates::Read(Instant now) const {
  const double seconds = std::chrono::duration<double>(flushed_ - previous_start_).count();
  const bool is_flushing = seconds > 0 && now - flushed_ < 2 * window_;
  std::map<uint32_t, TableFlow> flows;
  for (const auto& [table, counts] : tables_) {
    const auto recent = static_cast<double>(counts.total - counts.at_previous_start);
    flows[table] = {counts.total, is_flushing ? recent / seconds : 0};
  }
  return flows;
}

}  // namespace tidemark
