#include "source/postgres/capture/roll.h"

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/framing.h"
#include "base/log.h"
#include "base/stored_json.h"

namespace tidemark::pg {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CaptureRecord, slot, publication, owns_publication, identity,
                                   key, is_open, is_moved, departures, feeds)

namespace {

constexpr StoredFormat kRollFormat{"tidemark-captures", 1};

}  // namespace

Result<std::vector<CaptureRecord>> ReadRoll(const std::string& path) {
  TM_ASSIGN(const auto stored, ReadFile(path));
  if (!stored) return std::vector<CaptureRecord>();
  const auto body = Unframe(kRollFormat, *stored);
  if (!body) return body.error().In("cannot use the state file " + path);
  try {
    if (*body) return ParseStoredJson(**body).get<std::vector<CaptureRecord>>();
  } catch (const nlohmann::json::exception&) {  // NOLINT(bugprone-empty-catch): reported below.
  }
  LogWarning("{} is damaged, so it is made anew from the feeds' checkpoints", path);
  return std::vector<CaptureRecord>();
}

Status WriteRoll(const std::string& path, const std::vector<CaptureRecord>& records) {
  if (records.empty()) return RemoveFile(path);
  return ReplaceFile(path, Frame(kRollFormat, nlohmann::json(records).dump() + "\n"));
}

}  // namespace tidemark::pg
