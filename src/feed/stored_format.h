#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/stored_json.h"
#include "source/source.h"

// The stored format of checkpoints and of job records: a line with the format's version and a
// CRC-32 of the rest, then JSON.
namespace tidemark {

// The members' names are the stored format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timestamp, wall_nanos, logical)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Span, start, end)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ResolvedSpan, span, timestamp)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Checkpoint, start, frontier, ahead, source_state,
                                                commits, resolved)

// Version 2 has the same members as version 1. It marks a feed whose capture has a lasting log,
// which a reader of version 1 would pass by, or drop from under other feeds; or one with rules or
// an external connection, which such a reader would not follow.
std::string FrameStored(nlohmann::json value, unsigned version = 1);
std::string FrameStoredText(std::string_view body, unsigned version);
// Returns the JSON. Refuses a damaged text, and one in a newer format.
Result<std::string_view> UnframeStored(std::string_view stored);
Error StoredIsDamaged();

template <typename Stored>
Result<Stored> ParseStored(std::string_view stored) {
  TM_ASSIGN(const std::string_view body, UnframeStored(stored));
  try {
    return ParseStoredJson(body).get<Stored>();
  } catch (const nlohmann::json::exception&) {
    return StoredIsDamaged();
  }
}

}  // namespace tidemark
