#include "source/poller/table_scans.h"

#include <set>
#include <utility>

#include "base/log.h"
#include "source/poller/piece.h"
#include "source/scan_pace.h"

namespace tidemark::poller {

Status TableScans::TakeUp(const std::vector<RescanRequest>& requests, const std::stop_token& stop) {
  Progress taken{.save_now = true};
  for (const auto& [number, table, condition] : requests) {
    if (number <= parts_.list.roster().last_rescan) continue;
    parts_.status.ForgetFailedRescan();
    std::optional<Rescan> rescan;
    for (const auto& [id, member] : parts_.list.roster().members) {
      if (member.name != table.parts.back()) continue;
      const Lease* lease = parts_.list.LeaseOf(id);
      rescan = {id, condition,
                parts_.copy_reader != nullptr && lease != nullptr && !HashesKey(lease->whole)};
    }
    if (rescan) LogInfo("rescanning {}", table.parts.back());
    parts_.list.SetRescan(number, std::move(rescan), taken.state);
  }
  if (taken.state.empty()) return {};
  progress_due_ = {};
  TM_TRY(ShowProgress(stop));
  return parts_.out.Push({.progress = std::move(taken)}, stop);
}

Result<bool> TableScans::SendPiece(Timestamp last, const std::stop_token& stop) {
  TM_TRY(ShowProgress(stop));
  if (!is_active()) return false;
  // The time is later than any that an earlier attempt has sent.
  TM_ASSIGN(const Timestamp at, parts_.store.timeline().UnusedTimestamp());
  if (at > last) return false;
  TM_ASSIGN(const auto settled, parts_.store.timeline().HoldAt(at, stop));
  TM_TRY(parts_.poller.Poll(at.Prev(), stop));

  const std::set<uint32_t>& scanning = parts_.list.scanning();
  const auto& rescans = parts_.list.roster().rescans;
  is_rescans_turn_ = !is_rescans_turn_;
  if (!rescans.empty() && (is_rescans_turn_ || scanning.empty())) {
    TM_ASSIGN(const bool has_sent, SendRescan(rescans.begin()->first, at, stop));
    if (has_sent) return true;
  }
  if (scanning.empty()) return false;
  const auto next = scanning.upper_bound(last_table_);
  last_table_ = next == scanning.end() ? *scanning.begin() : *next;
  TM_TRY(SendOwed(last_table_, at, false, stop));
  return true;
}

Status TableScans::Finish(const std::stop_token& stop) {
  if (const auto troubles = parts_.list.Troubles(); !troubles.empty())
    return troubles.front().error;
  const Timestamp end = parts_.poller.position();
  if (!parts_.list.roster().rescans.empty()) LogWarning("end_time has cut a rescan short");
  while (!parts_.list.scanning().empty()) {
    if (stop.stop_requested()) return Stopped();
    TM_TRY(SendOwed(*parts_.list.scanning().begin(), end, true, stop));
  }
  return parts_.out.Push({.progress = {.resolved = {{KeysAndScans(), end}}}}, stop);
}

Status TableScans::SendOwed(uint32_t table_id, Timestamp at, bool is_end,
                            const std::stop_token& stop) {
  const Lease& lease = *parts_.list.LeaseOf(table_id);
  // A commit may have the feed's last timestamp. Its changes have whole rows, but not every family.
  const PieceScope scope{lease, at,
                         is_end && lease.views.size() == 1 && !lease.views.front().family};
  PieceBudget budget{parts_.piece_bytes, kSliceRows};
  BatchWriter out(parts_.out, stop);
  TM_ASSIGN(auto rest, WritePiece(parts_.store.engine(), parts_.list, scope,
                                  parts_.list.roster().members.at(table_id).scan_from.value_or(""),
                                  budget, out, stop));
  parts_.progress.rows += kSliceRows - budget.rows;
  Progress progress{.is_background = true};
  parts_.list.SetScanFrom(table_id, std::move(rest), progress.state);
  return out.Flush(std::move(progress));
}

Result<bool> TableScans::SendRescan(uint64_t number, Timestamp at, const std::stop_token& stop) {
  std::optional<Rescan> rescan = parts_.list.roster().rescans.at(number);
  // A table without a lease has left, or has yet to join or restart with a scan of its own.
  const Lease* lease =
      parts_.list.IsHeld(rescan->table_id) ? nullptr : parts_.list.LeaseOf(rescan->table_id);
  if (listed_for_ != number && listing_.is_busy() && !listing_.Take()) return false;
  listed_for_ = number;
  BatchWriter out(parts_.out, stop);
  const Result<bool> has_moved =
      lease == nullptr ? true : WriteRescan(rescan, *lease, at, out, stop);
  if (has_moved == false) return false;
  if (!has_moved && !has_moved.error().is_permanent()) return has_moved.error();
  if (!has_moved) parts_.status.NoteFailedRescan(lease->member.name, has_moved.error());
  if (!rescan) LogInfo("the rescan of {} is done", lease->member.name);
  if (!has_moved || lease == nullptr) rescan.reset();
  parts_.status.SetTroubles(parts_.list.Troubles());
  Progress progress{.is_background = true};
  parts_.list.SetRescan(number, std::move(rescan), progress.state);
  TM_TRY(out.Flush(std::move(progress)));
  return true;
}

Result<bool> TableScans::WriteRescan(std::optional<Rescan>& rescan, const Lease& lease,
                                     Timestamp at, BatchWriter& out, const std::stop_token& stop) {
  const bool sweeps = rescan->sweeps && parts_.copy_reader != nullptr;
  const auto page = sweeps ? listing_.Take() : std::nullopt;
  if (sweeps && !page) {
    if (listing_.is_busy() || MonotonicNow() < listing_due_) return false;
    listing_.Start([this, &table = OutputOf(lease.views.front().table),
                    asked = *rescan](const std::stop_token& token) {
      return parts_.copy_reader->ListKeys(table, asked.condition, asked.from, token);
    });
    return false;
  }
  if (page && !*page) {
    if (page->error().is_permanent()) return page->error();
    parts_.status.SetTroubles({{lease.member.name, page->error()}});
    listing_due_ = MonotonicNow() + std::chrono::seconds(1);
    return false;
  }
  TM_ASSIGN(RowCondition condition, RowCondition::Bind(rescan->condition, *lease.descriptor));
  const PieceScope scope{lease, at, false, &condition};
  if (page) {
    TM_TRY(WriteCorrections(parts_.store.engine(), parts_.list, scope, (*page)->keys, out, stop));
    rescan->from = (*page)->next;
    rescan->sweeps = !rescan->from.empty();
    return true;
  }
  PieceBudget budget{parts_.piece_bytes, kSliceRows};
  TM_ASSIGN(const auto rest,
            WritePiece(parts_.store.engine(), parts_.list, scope, rescan->from, budget, out, stop));
  parts_.progress.rows += kSliceRows - budget.rows;
  rescan->from = rest.value_or("");
  if (!rest) rescan.reset();
  return true;
}

Status TableScans::ShowProgress(const std::stop_token& stop) {
  ScanProgress& progress = parts_.progress;
  if (!is_active()) {
    progress_due_ = {};
    if (!progress.End()) return {};
    LogInfo("scanned {} rows", progress.rows.load());
    return parts_.out.Push({.progress = {.save_now = true}}, stop);
  }
  if (MonotonicNow() < progress_due_) return {};
  progress_due_ = MonotonicNow() + std::chrono::milliseconds(100);
  ScanProgress::Tables tables;
  const auto add = [&](uint32_t table_id, const std::string& from) {
    const Lease* lease = parts_.list.LeaseOf(table_id);
    if (lease == nullptr) return;
    const Span all = lease->descriptor->span();
    ScanExtent& extent = tables[table_id];
    extent.bytes_total += parts_.store.engine().ApproximateBytes(all);
    if (from.starts_with(all.start))
      extent.bytes_done += parts_.store.engine().ApproximateBytes({all.start, from});
  };
  const Roster& roster = parts_.list.roster();
  for (const uint32_t id : parts_.list.scanning())
    add(id, roster.members.at(id).scan_from.value_or(""));
  for (const auto& [number, rescan] : roster.rescans)
    add(rescan.table_id, rescan.sweeps ? "" : rescan.from);
  if (!progress.extent()) progress.rows = 0;
  progress.Set(std::move(tables));
  return {};
}

}  // namespace tidemark::poller
