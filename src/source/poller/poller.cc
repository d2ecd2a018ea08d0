#include "source/poller/poller.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include <utility>
#include "base/contained.h"
#include "base/text.h"
#include "base/wait.h"
#include "source/poller/row_builder.h"
#include "store/export.h"

namespace tidemark::poller {
namespace {

Progress Resolved(const Span& keys, Timestamp timestamp) {
  Progress progress;
  if (keys.start >= keys.end) return progress;
  progress.resolved.push_back({ToFeedSpan(keys), timestamp});
  return progress;
}

Error Removed(const Lease& lease, const store::Descriptor& next) {
  return {fmt::format("the table {} was {} at {}, and this version of Tidemark cannot send that",
                      lease.table.topic, next.dropped ? "dropped" : "truncated",
                      next.valid_from.ToString()),
          "every change before it was sent; empty the consumer's copy, and create a new feed or "
          "ALTER this one",
          Retry::kNever};
}

}  // namespace

Span ToFeedSpan(const Span& keys) {
  Span span;
  AppendHex(keys.start, span.start);
  AppendHex(keys.end, span.end);
  return span;
}

Poller::Poller(store::Store& store, LeaseManager& leases, const Checkpoint& from, bool diff,
               PollLimits limits, EventWriter& out, const std::set<uint32_t>& late)
    : store_(store),
      leases_(leases),
      diff_(diff),
      limits_(limits),
      out_(out),
      frontier_(from.frontier) {
  for (const auto& [span, timestamp] : from.ahead) {
    ahead_.push_back(
        {{ParseHex(span.start).value_or("\xFF"), ParseHex(span.end).value_or("\xFF")}, timestamp});
  }
  for (const auto& [id, topic] : leases.topics()) {
    if (late.contains(id)) continue;
    const Lease& lease = leases.At(id, std::max(from.start, from.frontier));
    current_[lease.descriptor->storage_id] = &lease;
  }
}

Status Poller::Scan(Timestamp at, ScanProgress& progress, const std::stop_token& stop) {
  TM_TRY(ScanTables(current_, at, progress, stop));
  Progress done = ResolveAll(at);
  done.save_now = true;  // Files keep the scan's stamp until this is saved.
  return out_.Push({.progress = std::move(done)}, stop);
}

Status Poller::ScanLater(Timestamp at, const std::vector<uint32_t>& table_ids,
                         ScanProgress& progress, const std::stop_token& stop) {
  TM_TRY(Poll(at.Prev(), stop));
  Tables scanned;
  for (const uint32_t id : table_ids) {
    const Lease& lease = leases_.At(id, at);
    scanned[lease.descriptor->storage_id] = &lease;
    current_.erase(lease.descriptor->storage_id);
  }
  TM_TRY(ScanTables(scanned, at, progress, stop));
  TM_TRY(Poll(at, stop));
  current_.merge(scanned);
  catalog_changes_.reset();
  return {};
}

Status Poller::ScanTables(const Tables& tables, Timestamp at, ScanProgress& progress,
                          const std::stop_token& stop) {
  const std::vector<Task> tasks = TasksUpTo(tables, at, false);
  uint64_t total = 1;
  uint64_t left = 0;
  for (const auto& [storage_id, lease] : tables)
    total += store_.engine().ApproximateBytes(lease->descriptor->span());
  for (const Task& task : tasks) left += store_.engine().ApproximateBytes(task.span);
  progress.rows = 0;
  progress.bytes_done = total - std::min(left + 1, total);
  progress.bytes_total = total;
  const Work scan = [&](const Task& task, const auto& token) {
    return ScanSpan(task, at, progress, token);
  };
  Status status = RunSideBySide(tasks, scan, stop);
  progress.bytes_total = 0;
  return status;
}

Status Poller::Poll(Timestamp high_water, const std::stop_token& stop) {
  while (frontier_ < high_water) {
    if (stop.stop_requested()) return Stopped();
    TM_ASSIGN(const Timestamp through, LeaseNext(high_water));
    const auto recent = ahead_.empty()
                            ? store_.recent().Read({frontier_, through}, limits_.piece_bytes)
                            : std::nullopt;
    if (recent) {
      TM_TRY(ReadRecent(*recent, stop));
      continue;
    }
    const Work read = [&](const Task& task, const auto& token) {
      return ExportSpan(task, through, token);
    };
    TM_TRY(RunSideBySide(TasksUpTo(current_, through, true), read, stop));
    TM_TRY(out_.Push({.progress = ResolveAll(through)}, stop));
  }
  return {};
}

// Takes the leases for the time just after the frontier, and returns how far they all last. A
// window thus never spans a change of schema, and the sink gets each version's rows in turn.
Result<Timestamp> Poller::LeaseNext(Timestamp high_water) {
  const uint64_t changes = store_.catalog().changes();
  if (changes == catalog_changes_) return high_water;
  bool has_later = false;
  for (auto& [storage_id, lease] : current_) {
    const uint32_t id = lease->descriptor->id;
    store::DescriptorPtr next = store_.catalog().After(id, frontier_);
    if (next && next->valid_from == frontier_.Next()) {
      if (next->dropped || next->storage_id != storage_id) return Removed(*lease, *next);
      lease = &leases_.At(id, next->valid_from);
      next = store_.catalog().After(id, next->valid_from);
    }
    if (next) high_water = std::min(high_water, next->valid_from.Prev());
    has_later |= next != nullptr;
  }
  if (!has_later) catalog_changes_ = changes;
  return high_water;
}

// Cuts the tables at the bounds of their ranges, and of the spans that are ahead.
std::vector<Poller::Task> Poller::TasksUpTo(const Tables& tables, Timestamp through,
                                            bool skips_unchanged) const {
  std::vector<Task> tasks;
  auto ahead = ahead_.begin();
  for (const auto& [storage_id, lease] : tables) {
    for (const store::Range& range : store_.ranges().Cut(lease->descriptor->span())) {
      for (std::string start = range.span.start; start < range.span.end;) {
        while (ahead != ahead_.end() && ahead->span.end <= start) ++ahead;
        Task task{lease, {start, range.span.end}, frontier_};
        if (ahead != ahead_.end()) {
          const bool inside = ahead->span.start <= start;
          task.span.end = std::min(task.span.end, inside ? ahead->span.end : ahead->span.start);
          if (inside) task.after = ahead->timestamp;
        }
        start = task.span.end;
        if (task.after < through && (!skips_unchanged || task.after < range.newest_write)) {
          tasks.push_back(std::move(task));
        }
      }
    }
  }
  return tasks;
}

Status Poller::RunSideBySide(const std::vector<Task>& tasks, const Work& work,
                             const std::stop_token& stop) const {
  ChildStop working(stop);
  std::atomic<size_t> next = 0;
  std::once_flag failed;
  Status first_error;
  const auto run = [&] {
    for (size_t index = next++; index < tasks.size(); index = next++) {
      const Status status = Contained([&] { return work(tasks[index], working.token()); });
      if (status) continue;
      std::call_once(failed, [&] { first_error = status; });
      working.Stop();
      return;
    }
  };
  std::vector<std::jthread> helpers;
  while (helpers.size() + 1 < std::min(limits_.threads, tasks.size())) helpers.emplace_back(run);
  run();
  helpers.clear();
  return first_error;
}

Status Poller::ScanSpan(const Task& task, Timestamp at, ScanProgress& progress,
                        const std::stop_token& stop) {
  BatchWriter out(out_, stop);
  RowBuilder builder(store_.engine(), leases_, *task.lease, false);
  store::RowCursor cursor(store_.engine(), *task.lease->descriptor);
  cursor.Seek(task.span.start, at);
  Span piece{task.span.start, task.span.start};
  for (size_t bytes = 0, rows = 0; !stop.stop_requested(); ++rows) {
    TM_ASSIGN(const bool found, cursor.Next(task.span.end));
    if (!found || bytes >= limits_.piece_bytes) {
      piece = {piece.end, found ? cursor.row() : task.span.end};
      TM_TRY(out.Flush(Resolved({task.span.start, piece.end}, at)));
      progress.rows += std::exchange(rows, 0);
      progress.bytes_done += store_.engine().ApproximateBytes(piece);
      if (!found) return {};
      bytes = 0;
    }
    TM_TRY(builder.WriteScanned(cursor, at, out));
    bytes += cursor.cells().size();
  }
  return Stopped();
}

Status Poller::ExportSpan(const Task& task, Timestamp through, const std::stop_token& stop) {
  BatchWriter out(out_, stop);
  RowBuilder builder(store_.engine(), leases_, *task.lease, diff_);
  const auto read = [&](std::span<const store::Version> versions, const Span& finished) -> Status {
    TM_TRY(builder.WriteChanges(versions, out));
    Progress progress = Resolved(finished, through);
    progress.is_partial = true;
    return out.Flush(std::move(progress));
  };
  return ExportVersions(store_.engine(), task.span, {task.after, through}, limits_.piece_bytes,
                        read, stop);
}

Status Poller::ReadRecent(const store::RecentWrites::Slice& slice, const std::stop_token& stop) {
  BatchWriter out(out_, stop);
  std::map<uint32_t, RowBuilder> builders;  // By storage.
  std::vector<store::Version> row;          // The families of one change.
  const auto write = [&]() -> Status {
    const auto lease = current_.find(store::StorageOf(row.front().row));
    if (lease == current_.end()) return {};
    const auto entry =
        builders.try_emplace(lease->first, store_.engine(), leases_, *lease->second, diff_);
    return entry.first->second.WriteChanges(row, out);
  };
  const auto is_watched = [this](uint32_t id) { return leases_.topics().contains(id); };
  for (const auto& commit : slice.commits) {
    if (std::ranges::none_of(commit->table_ids, is_watched)) continue;
    store::PairReader pairs(commit->pairs, commit->timestamp);
    for (auto next = pairs.Next(); next;) {
      for (row.clear(); next && (row.empty() || next->row == row.front().row);
           next = pairs.Next()) {
        row.push_back(*next);
      }
      TM_TRY(write());
    }
  }
  return out.Flush(ResolveAll(slice.through));
}

Progress Poller::ResolveAll(Timestamp timestamp) {
  frontier_ = timestamp;
  std::erase_if(ahead_, [&](const ResolvedSpan& ahead) { return ahead.timestamp <= timestamp; });
  return {.resolved = {{AllKeys(), timestamp}}};
}

}  // namespace tidemark::poller
