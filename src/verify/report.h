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
  // Rows that were not compared, since they changed while the mirror was read.
  uint64_t busy_rows = 0;
  std::set<std::string> uncompared;  // Describes whatever else could not be compared.
};

// Collects what an audit finds, and passes it to the listener. Concurrent writes can make a key
// seem to differ, so with `rechecks` a difference is reported only if a second round finds it too.
// For one thread.
class Report {
 public:
  static constexpr uint64_t kNamedMax = 1000;

  Report(Listener listener, bool rechecks) : listener_(std::move(listener)), rechecks_(rechecks) {}

  // Reports a fault in the output alone, which is certain and needs no second round.
  void Fault(std::string_view place, std::string_view key, std::string_view what);
  // Reports a difference between the output and the source.
  void Difference(std::string_view topic, std::string_view key, std::string_view what);
  // Reports a table that the feed leaves out.
  void Omission(std::string_view why) { Name("not in the feed", "", why); }

  void Drift(std::string_view what) { Name("schema", "", what); }

  // Increments `count`, and shows the progress now and then.
  void Step(const char* doing, uint64_t& count) {
    if (++count % 4096 == 0) Show(doing, count);
  }
  void Show(std::string_view doing, uint64_t count);

  // Returns false if the first round has found no difference to check again.
  bool BeginSecondRound();

  Summary& summary() { return summary_; }

 private:
  void Name(std::string_view place, std::string_view key, std::string_view what);

  const Listener listener_;
  const bool rechecks_;
  bool is_second_round_ = false;
  // The hashes of the keys that differed in the first round. Once the set is full, every key counts
  // as being in it.
  std::unordered_set<size_t> first_differences_;
  Summary summary_;
};

}  // namespace tidemark::verify
