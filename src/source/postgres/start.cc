#include "source/postgres/start.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "base/wait.h"
#include "source/postgres/capture/gap.h"
#include "source/postgres/capture/records.h"
#include "source/postgres/catalog/description.h"
#include "source/postgres/catalog/sessions.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

// A crash may have cost the log its newest transactions, which the capture then reads again. If the
// server's log no longer has them, a fresh heartbeat comes first.
Status AwaitPosition(Capture& capture, Lsn position, const std::stop_token& stop) {
  for (uint64_t heartbeat = 0;;) {
    const bool has_heartbeat = heartbeat != 0 && capture.board().facts().passed >= heartbeat;
    const std::optional<changelog::Place> end = capture.changes().end();
    if (has_heartbeat || (end && end->mark.position >= position.value)) return {};
    if (const std::optional<Error> failure = capture.failure()) return *failure;
    if (heartbeat == 0) heartbeat = capture.heartbeat().Hasten();
    TM_TRY(Sleep(5ms, stop));
  }
}

}  // namespace

Result<LogReader> OpenAtCheckpoint(Capture& capture, const Position& checkpoint,
                                   const std::stop_token& stop) {
  const Status streaming = capture.AwaitStreaming(stop);
  if (!streaming && !EndsCapture(streaming.error())) return streaming.error();
  TM_TRY(AwaitPosition(capture, checkpoint.lsn, stop));
  Result<LogReader> reader = changelog::Reader::OpenAt(capture.changes(), checkpoint.lsn.value);
  if (!reader && reader.error().kind == ErrorKind::kLogLost) {
    if (streaming) LogWarning("{}; looking for it in the slot", reader.error().cause);
    TM_TRY(capture.Reread(checkpoint, stop));
    reader = changelog::Reader::OpenAt(capture.changes(), checkpoint.lsn.value);
  }
  if (!reader || (*reader)->start().mark == MarkOf(checkpoint)) return reader;
  return streaming ? Gap(OtherHistoryAt(checkpoint.lsn)) : streaming.error();
}

Status RecoverLog(Capture& capture, const Position& position, uint64_t offset,
                  const std::stop_token& stop) {
  // The log may have begun again, after a hole, at a place that the reader has passed.
  const std::optional<changelog::Place> oldest = capture.changes().oldest();
  if (oldest && offset < oldest->offset && oldest->mark.position <= position.lsn.value) return {};
  return capture.Reread(position, stop);
}

Result<LogReader> OpenAtPresent(Capture& capture, Timestamp floor, const std::stop_token& stop) {
  while (true) {
    TM_TRY(capture.AwaitPresent(floor, stop));
    Result<LogReader> reader = changelog::Reader::OpenAt(capture.changes(), UINT64_MAX);
    // A log that is short of room may have shed the start of an open transaction.
    if (reader || (reader.error().kind != ErrorKind::kLogLost &&
                   reader.error().kind != ErrorKind::kRecycle)) {
      return reader;
    }
    TM_TRY(Sleep(50ms, stop));
  }
}

Status AwaitCoverage(Capture& capture, const FeedCatalog& catalog, TableStatus& status,
                     const std::stop_token& stop) {
  const std::vector<Oid> relations = RelationsOf(catalog);
  Instant report_due = MonotonicNow() + 2s;
  for (Duration pause = 1ms;; pause = std::min<Duration>(2 * pause, 500ms)) {
    TM_ASSIGN(const auto survey, capture.AwaitSurvey(kForever, stop));
    const auto awaited =
        std::ranges::find_if(relations, [&](Oid leaf) { return survey->awaited.contains(leaf); });
    if (awaited == relations.end()) return {};
    if (MonotonicNow() >= report_due) {
      report_due = MonotonicNow() + 30s;
      const int64_t pid = survey->awaited.at(*awaited);
      const Error wait{
          "the new feed waits for a transaction that wrote to one of its tables before that was "
          "published: " +
              (pid == 0 ? "a prepared transaction" : fmt::format("pid {}", pid)),
          "wait, or end that transaction"};
      LogInfo("{}", wait.cause);
      status.SetStartWait(wait);
    }
    TM_TRY(Sleep(pause, stop));
  }
}

Status AwaitLogVisible(Capture& capture, Connection& connection, const FeedCatalog& catalog) {
  std::vector<uint32_t> unseen = capture.board().unseen();
  std::ranges::sort(unseen);
  // An earlier process may have logged a transaction that is older than all which this one knows.
  const uint32_t known_from = capture.board().facts().known_from;
  TM_ASSIGN(const std::vector<Writer> writers, FindWriters(connection, RelationsOf(catalog)));
  std::vector<uint32_t> xids;
  for (const Writer& writer : writers) {
    if (std::ranges::binary_search(unseen, writer.xid) ||
        (!writer.is_idle && known_from != 0 && IsOlderXid(writer.xid, known_from))) {
      xids.push_back(writer.xid);
    }
  }
  return AwaitVisible(connection, xids);
}

Error GapError(const std::string& gap, const Config& config) {
  const std::string cause = gap + ", so changes may be missing";
  if (!config.owns_slot || !config.is_durable) {
    return {cause,
            "end the feed with tidemark drop or CANCEL JOB, then create it again with a scan",
            Retry::kNever};
  }
  if (config.options.on_gap == OnGap::kRescan) return {cause, "", Retry::kWithBackoff};
  return {cause,
          "resume the feed with on_gap='rescan', and each table starts over with a truncate and a "
          "scan; or end it with tidemark drop or CANCEL JOB"};
}

}  // namespace tidemark::pg
