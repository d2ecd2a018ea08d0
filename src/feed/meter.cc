#include "feed/meter.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace tidemark {
namespace {

constexpr size_t kSampleSize = 8;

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
  for (const FeedMeter* meter : running_) {
    const std::lock_guard own(meter->mutex_);
    LabelTotals& totals = totals_by_label[meter->subject_->label] +=
        meter->TotalsAt(MonotonicNow());
    if (meter->subject_->shard == 0) ++totals.running;
  }
  return totals_by_label;
}

std::vector<SampledMessage> Meters::SampleOf(int64_t job) const {
  const std::lock_guard lock(mutex_);
  std::vector<SampledMessage> sample;
  for (const FeedMeter* meter : running_) {
    const std::lock_guard own(meter->mutex_);
    if (meter->subject_->job == job)
      sample.insert(sample.end(), meter->sample_.begin(), meter->sample_.end());
  }
  std::ranges::sort(sample, std::greater(), &SampledMessage::at);
  sample.resize(std::min(sample.size(), kSampleSize));
  return sample;
}

void FeedMeter::Begin(Subject subject, Instant now) {
  const std::scoped_lock lock(meters_.mutex_, mutex_);
  meters_.running_.insert(this);
  subject_ = std::move(subject);
  stage_ = Stage::kSource;
  entered_ = charged_ = now;
}

void FeedMeter::End() {
  const std::scoped_lock lock(meters_.mutex_, mutex_);
  Charge(MonotonicNow());
  meters_.running_.erase(this);
  meters_.ended_[subject_->label] += totals_;
  earlier_ += std::exchange(totals_, {}).flow;
  subject_.reset();
  failing_.reset();
  accepted_ = {};
  unflushed_.clear();
}

Stage FeedMeter::WaitedFor() const {
  return stage_ == Stage::kSource && encoding_ > 0 ? Stage::kEncoder : stage_;
}

// `now` may be before `charged_`: two threads may have read the clock in one order, and taken the
// lock in the other.
LabelTotals FeedMeter::TotalsAt(Instant now) const {
  LabelTotals totals = totals_;
  if (subject_ && now > charged_)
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
  accepted_ += {messages, bytes};
  if (!committed) return;
  // The more entries there are, the more time each covers, so that an hour without a flush makes
  // only thousands.
  const int64_t width_nanos = std::ssize(unflushed_) * 20'000;
  if (unflushed_.empty() ||
      committed->wall_nanos > unflushed_.back().committed.wall_nanos + width_nanos) {
    unflushed_.push_back({*committed});
  }
  unflushed_.back().messages += messages;
}

void FeedMeter::Confirm(Timestamp now) {
  const std::lock_guard lock(mutex_);
  totals_.flow += std::exchange(accepted_, {});
  for (const auto& [committed, messages] : unflushed_) {
    const double seconds =
        std::max(0.0, static_cast<double>(now.wall_nanos - committed.wall_nanos) / 1e9);
    totals_.latencies.at(std::ranges::lower_bound(kLatencyBounds, seconds) -
                         kLatencyBounds.begin()) += messages;
    totals_.latency_seconds += seconds * static_cast<double>(messages);
  }
  unflushed_.clear();
}

void FeedMeter::CountDeadLetters(uint64_t count) {
  const std::lock_guard lock(mutex_);
  totals_.flow.dead_letters += count;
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
  unflushed_.clear();
  const bool goes_on = failing_ && (now - failing_->last < kSilenceTime || StallAt(now));
  failing_ = {goes_on ? failing_->since : now, now, stage_};
}

void FeedMeter::NoteProgress() {
  const std::lock_guard lock(mutex_);
  failing_.reset();
}

std::optional<Stage> FeedMeter::StallAt(Instant now) const {
  if (!subject_) return std::nullopt;
  // Checkpoints may be rare, so an attempt that lasts for kSilenceTime also counts as progress.
  if (failing_ && now - failing_->since >= kStallTime && now - failing_->last < kSilenceTime)
    return failing_->stage;
  const Stage stage = WaitedFor();
  const Instant since = stage != stage_ ? std::max(entered_, encoding_since_) : entered_;
  const Duration timeout =
      stage == Stage::kSource ? kSilenceTime + subject_->checkpoint_interval : kStallTime;
  return now - since >= timeout ? std::optional(stage) : std::nullopt;
}

MeterReading FeedMeter::Read(Instant now) const {
  const std::lock_guard lock(mutex_);
  MeterReading pace{earlier_, StallAt(now)};
  pace.flow += TotalsAt(now).flow;
  return pace;
}

}  // namespace tidemark
