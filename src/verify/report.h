#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_set>

#include "base/units.h"

namespace tidemark::verify {

struct Listener {
  std::function<void(const std::string& line)> on_finding;
  std::function<void(const std::string& line)> on_progress;
};

struct Summary {
  uint64_t findings = 0;
  uint64_t messages = 0;
  uint64_t repeats = 0;
  uint64_t source_rows = 0;
  uint64_t busy_rows = 0;  // They changed while a mirror was compared, so they could not be.
  std::set<std::string> uncompared;  // What else could not be.
};

// Takes what an audit finds. Writes can make a key seem to differ, so one is reported only if it
// differs in a second round too.
class Report {
 public:
  static constexpr uint64_t kNamedMax = 1000;

  Report(Listener listener, bool rechecks) : listener_(std::move(listener)), rechecks_(rechecks) {}

  // About the output alone, and so certain.
  void Fault(std::string_view place, std::string_view key, std::string_view what);
  // Between the output and the source.
  void Difference(std::string_view topic, std::string_view key, std::string_view what);
  // A table that the feed goes without.
  void Omission(std::string_view why) { Name("not in the feed", "", why); }

  // Counts one more of something, and says so now and then.
  void Step(const char* doing, uint64_t& count) {
    if (++count % 4096 == 0) Show(doing, count);
  }
  void Show(std::string_view doing, uint64_t count);

  // False if the first round has left no doubt.
  bool BeginSecondRound();

  Summary& summary() { return summary_; }

 private:
  void Name(std::string_view place, std::string_view key, std::string_view what);

  const Listener listener_;
  const bool rechecks_;
  bool is_second_round_ = false;
  std::unordered_set<size_t> doubts_;  // Hashes. Once it is full, every key counts as one.
  Summary summary_;
};

}  // namespace tidemark::verify
