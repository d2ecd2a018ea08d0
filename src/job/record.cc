#include "job/record.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "base/stored_json.h"
#include "base/text.h"
#include "job/timestamp_json.h"

namespace tidemark {

// The members' names are the stored format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Span, start, end)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ResolvedSpan, span, timestamp)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Checkpoint, start, frontier, ahead, source_state,
                                                commits, resolved)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableName, parts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FeedTable, id, name, topic)
// NOLINTNEXTLINE: the macro's own style.
NLOHMANN_JSON_SERIALIZE_ENUM(JobState, {{JobState::kRunning, "running"},
                                        {JobState::kPaused, "paused"},
                                        {JobState::kFailed, "failed"},
                                        {JobState::kCanceled, "canceled"},
                                        {JobState::kSucceeded, "succeeded"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Staged, tables, checkpoint)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(JobRecord, feed_id, epoch, state, error, released,
                                                created, started, finished, modified, statement,
                                                source, destination, targets, fixed_options, tables,
                                                checkpoint, shards, formed, resumes, not_before,
                                                scanned, alterations, staged)

namespace {

constexpr std::string_view kMagic = "tidemark-feed";
constexpr unsigned kFormatVersion = 1;

std::string ChecksumOf(std::string_view body) { return fmt::format("{:08x}", Crc32(body)); }

Error Damaged() {
  return {"it is damaged",
          "restore it from a copy; or drop the feed's slot with tidemark drop --slot, remove the "
          "state directory, and create the feed again",
          Retry::kNever};
}

std::string Serialize(const nlohmann::json& value) {
  // Only an error's text can be other than UTF-8.
  const std::string body =
      value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
  return fmt::format("{} {} {}\n{}", kMagic, kFormatVersion, ChecksumOf(body), body);
}

template <typename Stored>
Result<Stored> Parse(std::string_view stored) {
  const size_t newline = stored.find('\n');
  const auto header = Split(stored.substr(0, newline), ' ');
  if (newline == std::string_view::npos || header.size() < 2 || header[0] != kMagic) {
    return Damaged();
  }
  const unsigned version = ParseNumber<unsigned>(header[1]).value_or(0);
  if (version > kFormatVersion) {
    return Error{
        fmt::format("it has format {}, and this Tidemark reads up to {}", version, kFormatVersion),
        "use the newer Tidemark that wrote it", Retry::kNever};
  }
  const std::string_view body = stored.substr(newline + 1);
  if (version == 0 || header.size() != 3 || header[2] != ChecksumOf(body)) return Damaged();
  try {
    return ParseStoredJson(body).get<Stored>();
  } catch (const nlohmann::json::exception&) {
    return Damaged();
  }
}

}  // namespace

std::string SerializeRecord(const JobRecord& record) { return Serialize(record); }

Result<JobRecord> ParseRecord(std::string_view stored) { return Parse<JobRecord>(stored); }

std::string SerializeCheckpoint(const Checkpoint& checkpoint) { return Serialize(checkpoint); }

Result<Checkpoint> ParseCheckpoint(std::string_view stored) { return Parse<Checkpoint>(stored); }

}  // namespace tidemark
