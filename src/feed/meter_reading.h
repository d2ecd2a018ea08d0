#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/timestamp.h"

namespace tidemark {

// At any moment, a running feed's delivery waits for just one of these.
enum class Stage : uint8_t { kSource, kEncoder, kSink, kCheckpoint };
inline constexpr std::array<std::string_view, 4> kStageNames{"source", "encoder", "sink",
                                                             "checkpoint"};
inline std::string_view NameOf(Stage stage) { return kStageNames.at(static_cast<size_t>(stage)); }

// What a pipeline has done. Messages count once they are flushed.
struct FeedCounters {
  uint64_t messages = 0;
  uint64_t bytes = 0;
  uint64_t dead_letters = 0;
  uint64_t retries = 0;
  std::array<int64_t, kStageNames.size()> waited_nanos{};

  FeedCounters& operator+=(const FeedCounters& other) {
    messages += other.messages;
    bytes += other.bytes;
    dead_letters += other.dead_letters;
    retries += other.retries;
    for (size_t stage = 0; stage < waited_nanos.size(); ++stage)
      waited_nanos[stage] += other.waited_nanos[stage];
    return *this;
  }
};

struct MeterReading {
  FeedCounters flow;  // Counted since this process took up the pipeline.
  std::optional<Stage> stalled_at;
  bool is_sending = false;   // The sink has messages that it has yet to confirm.
  Timestamp delivered_at;    // When the sink last confirmed a row's message.
  Timestamp dead_letter_at;  // When a row last went to the dead letters.
};

}  // namespace tidemark
