#include "verify/report.h"

#include <fmt/format.h>

#include "base/log.h"
#include "base/text.h"

namespace tidemark::verify {
namespace {

constexpr size_t kDoubtsMax = 100'000;

}  // namespace

void Report::Fault(std::string_view place, std::string_view key, std::string_view what) {
  if (!is_second_round_) Name(place, key, what);
}

void Report::Difference(std::string_view topic, std::string_view key, std::string_view what) {
  if (!rechecks_) return Name(topic, key, what);
  const std::hash<std::string_view> hash;
  const size_t doubt = hash(topic) * 31 + hash(key);
  const bool is_full = first_differences_.size() >= kDoubtsMax;
  if (!is_second_round_ && !is_full) first_differences_.insert(doubt);
  if (is_second_round_ && (is_full || first_differences_.contains(doubt))) Name(topic, key, what);
}

void Report::Show(std::string_view doing, uint64_t count) {
  listener_.on_progress(fmt::format("{}{}{}", is_second_round_ ? "once more, " : "", doing,
                                    count == 0 ? "" : fmt::format(": {}", count)));
}

bool Report::BeginSecondRound() {
  if (first_differences_.empty()) return false;
  is_second_round_ = true;
  summary_ = {.findings = summary_.findings};
  return true;
}

void Report::Name(std::string_view place, std::string_view key, std::string_view what) {
  if (++summary_.findings > kNamedMax) return;
  listener_.on_finding(Printable(
      fmt::format("{}{}{}: {}", place, key.empty() ? "" : " ", Abbreviate(key, 500), what)));
}

}  // namespace tidemark::verify
