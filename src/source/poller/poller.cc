#include "source/poller/poller.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <thread>
#include <utility>

#include "base/contained.h"
#include "base/text.h"
#include "base/wait.h"
#include "source/poller/piece.h"
#include "source/poller/row_builder.h"
#include "source/scan_pace.h"
#include "store/export.h"

namespace tidemark::poller {
namespace {

Progress Resolved(const Span& keys, Timestamp timestamp) {
  Progress progress;
  if (keys.start >= keys.end) return progress;
  progress.resolved.push_back({ToFeedSpan(keys), timestamp});
  return progress;
}

}  // namespace

Span ToFeedSpan(const Span& keys) {
  Span span;
  AppendHex(keys.start, span.start);
  AppendHex(keys.end, span.end);
  return span;
}

Poller::Poller(store::Store& store, Watchlist& list, const Checkpoint& from, PollLimits limits,
               ScanProgress& progress, EventWriter& out)
    : store_(store),
      list_(list),
      limits_(limits),
      progress_(progress),
      out_(out),
      position_(PositionOf(from)) {
  for (const auto& [span, timestamp] : from.ahead) {
    if (timestamp <= position_) continue;
    ahead_.push_back(
        {{ParseHex(span.start).value_or("\xFF"), ParseHex(span.end).value_or("\xFF")}, timestamp});
  }
}

Status Poller::Scan(Timestamp at, const std::stop_token& stop) {
  const Tables& tables = list_.current();
  const std::vector<Task> tasks = TasksUpTo(tables, at, false);
  uint64_t finished_bytes = 0;
  for (const auto& [storage_id, lease] : tables)
    finished_bytes += store_.engine().ApproximateBytes(lease->descriptor->span());
  ScanProgress::Tables left;
  for (const Task& task : tasks) {
    const uint64_t bytes = store_.engine().ApproximateBytes(task.span);
    left[task.lease->descriptor->id].bytes_total += bytes;
    finished_bytes -= std::min(finished_bytes, bytes);
  }
  progress_.rows = 0;
  progress_.Set(std::move(left), finished_bytes);
  const Instant deadline = MonotonicNow() + limits_.first_scan_time;
  std::mutex mutex;
  std::map<uint32_t, std::string> unread;  // Each table's first key that is not read.
  const Work scan = [&](const Task& task, const auto& token) -> Status {
    TM_ASSIGN(const auto rest, ScanSpan(task, at, deadline, token));
    if (!rest) return {};
    const std::lock_guard lock(mutex);
    std::string& first = unread.try_emplace(task.lease->descriptor->id, *rest).first->second;
    first = std::min(first, *rest);
    return {};
  };
  const Status status = RunSideBySide(tasks, scan, stop);
  progress_.End();
  TM_TRY(status);
  SourceState state;
  for (const auto& [id, key] : unread) list_.SetScanFrom(id, key, state);
  Progress done = ResolveAll(at);
  done.state = std::move(state);
  done.save_now = true;  // Output files, for example, keep the scan's stamp until this is saved.
  return out_.Push({.progress = std::move(done)}, stop);
}

Status Poller::Poll(Timestamp high_water, const std::stop_token& stop) {
  while (position_ < high_water) {
    if (stop.stop_requested()) return Stopped();
    const std::optional<Timestamp> step = list_.NextStep({position_, high_water});
    if (step == position_.Next()) {
      TM_TRY(Step(*step, stop));
    } else {
      TM_TRY(YieldChanges(step ? step->Prev() : high_water, stop));
    }
  }
  return {};
}

// The checkpoint notes the notices and the changes before any scanned piece, so that a resumed scan
// never follows a second truncate or drop.
Status Poller::Step(Timestamp step, const std::stop_token& stop) {
  if (list_.roster().followed < step) {
    RowBatch notices;
    TM_ASSIGN(SourceState state, list_.Follow(step, notices));
    TM_TRY(out_.Push({std::move(notices), {.is_partial = true}}, stop));
    stepping_ = list_.ToScan(step);
    TM_TRY(YieldChanges(step, stop));
    stepping_.reset();
    TM_TRY(out_.Push({.progress = {.state = std::move(state)}}, stop));
  }
  return BeginScans(step, stop);
}

// The tables share one piece, so a small table is whole at the time of its schema change.
Status Poller::BeginScans(Timestamp step, const std::stop_token& stop) {
  const Tables tables = list_.ToScan(step);
  std::map<uint32_t, std::string> starts;
  for (const Task& task : TasksUpTo(tables, step, false))
    starts.try_emplace(task.lease->descriptor->storage_id, task.span.start);
  BatchWriter out(out_, stop);
  PieceBudget budget{limits_.piece_bytes, 4 * kSliceRows};
  SourceState state;
  for (const auto& [storage_id, lease] : tables) {
    std::optional<std::string> rest;
    if (starts.contains(storage_id)) {
      // In a backfill, the rows that the schema change's own transaction wrote have gone out as
      // changes.
      const PieceScope scope{*lease, step, list_.current().contains(storage_id)};
      TM_ASSIGN(rest,
                WritePiece(store_.engine(), list_, scope, starts[storage_id], budget, out, stop));
    }
    list_.SetScanFrom(lease->descriptor->id, std::move(rest), state);
  }
  list_.MarkBegun(step);
  Progress begun = ResolveAll(step);
  begun.state = std::move(state);
  return out.Flush(std::move(begun));
}

// May stop short of `through`, but always yields the first commit.
Status Poller::YieldChanges(Timestamp through, const std::stop_token& stop) {
  const auto recent = ahead_.empty()
                          ? store_.recent().Read({position_, through}, limits_.piece_bytes)
                          : std::nullopt;
  if (recent) return ReadRecent(*recent, stop);
  const Work read = [&](const Task& task, const auto& token) {
    return ExportSpan(task, through, token);
  };
  TM_TRY(RunSideBySide(TasksUpTo(list_.current(), through, true), read, stop));
  return stepping_ ? Status() : out_.Push({.progress = ResolveAll(through)}, stop);
}

bool Poller::IsBackfilled(const Lease& lease) const {
  return stepping_ && stepping_->contains(lease.descriptor->storage_id);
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
        Task task{lease, {start, range.span.end}, position_};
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

Result<std::optional<std::string>> Poller::ScanSpan(const Task& task, Timestamp at,
                                                    Instant deadline, const std::stop_token& stop) {
  if (MonotonicNow() >= deadline) return std::optional(task.span.start);
  BatchWriter out(out_, stop);
  RowBuilder builder(store_.engine(), list_, *task.lease);
  store::RowCursor cursor(store_.engine(), *task.lease->descriptor);
  cursor.Seek(task.span.start, at);
  Span piece{task.span.start, task.span.start};
  for (size_t bytes = 0, rows = 0; !stop.stop_requested(); ++rows) {
    TM_ASSIGN(const bool found, NextIn(task.lease->spans, task.span.end, at, cursor));
    if (!found || bytes >= limits_.piece_bytes) {
      piece = {piece.end, found ? cursor.row() : task.span.end};
      TM_TRY(out.Flush(Resolved({task.span.start, piece.end}, at)));
      progress_.rows += std::exchange(rows, 0);
      progress_.Advance(task.lease->descriptor->id, store_.engine().ApproximateBytes(piece));
      if (!found) return std::nullopt;
      if (MonotonicNow() >= deadline) return std::optional(piece.end);
      bytes = 0;
    }
    TM_TRY(builder.WriteScanned(cursor, at, out));
    bytes += cursor.cells().size();
  }
  return Stopped();
}

Status Poller::ExportSpan(const Task& task, Timestamp through, const std::stop_token& stop) {
  BatchWriter out(out_, stop);
  RowBuilder builder(store_.engine(), list_, *task.lease, IsBackfilled(*task.lease));
  const auto read = [&](std::span<const store::Version> versions, const Span& finished) -> Status {
    TM_TRY(builder.WriteChanges(versions, out));
    Progress progress = stepping_ ? Progress() : Resolved(finished, through);
    progress.is_partial = !limits_.splits_transactions || progress.resolved.empty();
    return out.Flush(std::move(progress));
  };
  return ExportVersions(store_.engine(), task.span, {task.after, through}, limits_.piece_bytes,
                        read, stop);
}

Status Poller::ReadRecent(const store::RecentWrites::Slice& slice, const std::stop_token& stop) {
  BatchWriter out(out_, stop);
  std::map<uint32_t, RowBuilder> builders;  // By storage id.
  std::vector<store::Version> row;          // The families of one change.
  const auto write = [&]() -> Status {
    const auto lease = list_.current().find(store::StorageOf(row.front().row));
    if (lease == list_.current().end()) return {};
    const auto entry = builders.try_emplace(lease->first, store_.engine(), list_, *lease->second,
                                            IsBackfilled(*lease->second));
    return entry.first->second.WriteChanges(row, out);
  };
  const auto is_watched = [this](uint32_t id) { return list_.roster().members.contains(id); };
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
  return out.Flush(stepping_ ? Progress{.is_partial = true} : ResolveAll(slice.through));
}

Progress Poller::ResolveAll(Timestamp timestamp) {
  position_ = timestamp;
  std::erase_if(ahead_, [&](const ResolvedSpan& ahead) { return ahead.timestamp <= timestamp; });
  return {.resolved = {{list_.holds_back() ? AllKeys() : KeysAndScans(), timestamp}}};
}

}  // namespace tidemark::poller
