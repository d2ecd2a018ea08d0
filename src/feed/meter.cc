#include "feed/meter.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

namespace tidemark {
namespace {

constexpr size_t kSampleSize = 8;
constexpr size_t kDeadLettersKept = 20;

template <typename Item>
void KeepNewest(std::vector<Item>& items, size_t count) {
  std::ranges::stable_sort(items, std::greater(), &Item::at);
  items.resize(std::min(items.size(), count));
}

}  // namespace

LabelTotals& LabelTotals::operator+=(const LabelTotals& other) {
  flow += other.flow;
  failures += other.failures;
  running += other.running;
  std::ranges::transform(latencies, other.latencies, latencies.begin(), std::plus());
  latency_seconds += other.latency_seconds;
  return *this;
}

void Meters::CountFailure(const std::string& label) {
  const std::lock_guard lock(mutex_);
  ++ended_[label].failures;
}

std::map<std::string, LabelTotals> Meters::Totals() const {
  const std::lock_guard lock(mutex_);
  std::map<std::string, LabelTotals> totals_by_label = ended_;
  for (const FeedMeter* meter : begun_) {
    const std::lock_guard own(meter->mutex_);
    if (!meter->is_running_) continue;
    LabelTotals& totals = totals_by_label[meter->subject_.label] += meter->TotalsAt(MonotonicNow());
    if (meter->subject_.shard == 0) ++totals.running;
  }
  return totals_by_label;
}

FeedDetail Meters::DetailOf(int64_t job) const {
  const std::lock_guard lock(mutex_);
  FeedDetail detail;
  for (const FeedMeter* meter : begun_) {
    const std::lock_guard own(meter->mutex_);
    if (meter->subject_.job != job) continue;
    std::ranges::copy(meter->dead_letters_, std::back_inserter(detail.dead_letters));
    auto& tables = detail.tables[meter->subject_.shard];
    for (const auto& [id, flow] : meter->tables_.Read(MonotonicNow())) tables[id].flow = flow;
    if (!meter->is_running_) continue;
    std::ranges::copy(meter->sample_, std::back_inserter(detail.sample));
    if (meter->subject_.scans == nullptr) continue;
    for (const auto& [id, extent] : meter->subject_.scans->tables()) tables[id].scan = extent;
  }
  KeepNewest(detail.sample, kSampleSize);
  KeepNewest(detail.dead_letters, kDeadLettersKept);
  return detail;
}

FeedMeter::~FeedMeter() {
  const std::lock_guard lock(meters_.mutex_);
  meters_.begun_.erase(this);
}

void FeedMeter::Begin(Subject subject, Instant now) {
  const std::scoped_lock lock(meters_.mutex_, mutex_);
  meters_.begun_.insert(this);
  subject_ = std::move(subject);
  is_running_ = true;
  stage_ = Stage::kSource;
  entered_ = charged_ = now;
  tables_.Restart(RateWindow(subject_.checkpoint_interval) / 2, now);
  // An ALTER may have masked what the old messages show.
  sample_.clear();
  dead_letters_.clear();
}

void FeedMeter::End() {
  const std::scoped_lock lock(meters_.mutex_, mutex_);
  Charge(MonotonicNow());
  meters_.ended_[subject_.label] += totals_;
  earlier_ += std::exchange(totals_, {}).flow;
  is_running_ = false;
  failing_.reset();
  accepted_ = {};
  tables_.Restart({}, MonotonicNow());
}

void FeedMeter::Recall(Timestamp delivered_at, Timestamp dead_letter_at) {
  const std::lock_guard lock(mutex_);
  delivered_at_ = std::max(delivered_at_, delivered_at);
  dead_letter_at_ = std::max(dead_letter_at_, dead_letter_at);
}

Stage FeedMeter::WaitedFor() const {
  return stage_ == Stage::kSource && encoding_ > 0 ? Stage::kEncoder : stage_;
}

// `now` may be before `charged_`: two threads may have read the clock in one order, and taken the
// lock in the other.
LabelTotals FeedMeter::TotalsAt(Instant now) const {
  LabelTotals totals = totals_;
  if (is_running_ && now > charged_)
    totals.flow.waited_nanos.at(static_cast<size_t>(WaitedFor())) += (now - charged_).count();
  return totals;
}

void FeedMeter::Charge(Instant now) {
  totals_.flow = TotalsAt(now).flow;
  charged_ = std::max(charged_, now);
}

void FeedMeter::Enter(Stage stage, Instant now) {
  const std::lock_guard lock(mutex_);
  Charge(now);
  stage_ = stage;
  entered_ = now;
}

void FeedMeter::CountEncoding(int change, Instant now) {
  const std::lock_guard lock(mutex_);
  Charge(now);
  if (encoding_ == 0) encoding_since_ = now;
  encoding_ += change;
}

void FeedMeter::Accept(uint64_t messages, uint64_t bytes, std::optional<Timestamp> committed) {
  const std::lock_guard lock(mutex_);
  accepted_.flow += {messages, bytes};
  if (!committed) return;
  // The more entries there are, the more time each covers, so that an hour without a flush makes
  // only thousands.
  std::vector<Unflushed>& commits = accepted_.commits;
  const int64_t width_nanos = std::ssize(commits) * 20'000;
  if (commits.empty() || committed->wall_nanos > commits.back().committed.wall_nanos + width_nanos)
    commits.push_back({*committed});
  commits.back().messages += messages;
}

void FeedMeter::AcceptOther() {
  const std::lock_guard lock(mutex_);
  accepted_.has_other = true;
}

void FeedMeter::Confirm(const MessagesByTable& tables, Timestamp now) {
  const std::lock_guard lock(mutex_);
  const auto accepted = std::exchange(accepted_, {});
  totals_.flow += accepted.flow;
  has_delivered_ |= accepted.has_other || accepted.flow.messages > 0;
  if (accepted.flow.messages > 0) delivered_at_ = now;
  if (accepted.flow.dead_letters > 0) dead_letter_at_ = now;
  MessagesByTable delivered = tables;
  for (const auto& [table, count] : accepted.set_aside)
    delivered[table] -= std::min(delivered[table], count);
  tables_.Add(delivered, MonotonicNow());
  for (const auto& [committed, messages] : accepted.commits) {
    const double seconds =
        std::max(0.0, static_cast<double>(now.wall_nanos - committed.wall_nanos) / 1e9);
    totals_.latencies.at(std::ranges::lower_bound(kLatencyBounds, seconds) -
                         kLatencyBounds.begin()) += messages;
    totals_.latency_seconds += seconds * static_cast<double>(messages);
  }
}

void FeedMeter::SetAside(DeadLetter letter, std::optional<uint32_t> accepted_as, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (dead_letters_.size() == kDeadLettersKept) dead_letters_.pop_front();
  dead_letters_.push_back(std::move(letter));
  FeedCounters& flow = accepted_.flow;
  ++flow.dead_letters;
  if (!accepted_as || flow.messages == 0) return;
  --flow.messages;
  flow.bytes -= std::min(flow.bytes, bytes);
  ++accepted_.set_aside[*accepted_as];
}

void FeedMeter::AddSample(SampledMessage message) {
  const std::lock_guard lock(mutex_);
  if (sample_.size() == kSampleSize) sample_.pop_front();
  sample_.push_back(std::move(message));
}

void FeedMeter::NoteRetry(Instant now) {
  const std::lock_guard lock(mutex_);
  ++totals_.flow.retries;
  accepted_ = {};
  has_delivered_ = false;
  const bool goes_on = failing_ && (now - failing_->last < kSilenceTime || StallAt(now));
  // The step that has failed may have taken so long that the feed has stalled already.
  const Instant began = stage_ == Stage::kSource ? now : entered_;
  failing_ = {goes_on ? failing_->since : began, now, stage_};
}

bool FeedMeter::NoteProgress() {
  const std::lock_guard lock(mutex_);
  if (failing_ && failing_->stage == Stage::kSink && subject_.sends_resolved && !has_delivered_)
    return false;
  failing_.reset();
  return true;
}

std::optional<Stage> FeedMeter::StallAt(Instant now) const {
  if (!is_running_) return std::nullopt;
  // Checkpoints may be rare, so an attempt that lasts for kSilenceTime also counts as progress.
  if (failing_ && now - failing_->since >= kStallTime && now - failing_->last < kSilenceTime)
    return failing_->stage;
  const Stage stage = WaitedFor();
  const Instant since = stage != stage_ ? std::max(entered_, encoding_since_) : entered_;
  const Duration timeout =
      stage == Stage::kSource ? kSilenceTime + subject_.checkpoint_interval : kStallTime;
  return now - since >= timeout ? std::optional(stage) : std::nullopt;
}

MeterReading FeedMeter::Read(Instant now) const {
  const std::lock_guard lock(mutex_);
  MeterReading pace{earlier_, StallAt(now), accepted_.flow.messages > 0, delivered_at_,
                    dead_letter_at_};
  pace.flow += TotalsAt(now).flow;
  return pace;
}

}  // namespace tidemark
