#include "job/job.h"

#include <algorithm>
#include <random>
#include <thread>

#include "base/grace_stop.h"
#include "base/log.h"
#include "base/text.h"
#include "base/wait.h"
#include "feed/feed.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBackoffMin = 100ms;
constexpr Duration kBackoffMax = 10s;
constexpr Duration kStopGrace = 3s;

Error AnotherFeed(std::string_view what, std::string_view saved, std::string_view given) {
  return {
      fmt::format("the state belongs to another feed: its {} is {}, not {}", what, saved, given),
      "repeat the command that created it, give this feed its own --state, or end the old "
      "one with tidemark drop"};
}

std::string Describe(const std::vector<TableName>& targets) {
  std::vector<std::string> names;
  names.reserve(targets.size());
  for (const TableName& target : targets) names.push_back(target.ToString());
  std::ranges::sort(names);
  return Join(names, ", ");
}

std::string Describe(const std::map<std::string, std::string>& options) {
  std::vector<std::string> settings;
  settings.reserve(options.size());
  for (const auto& [name, value] : options) settings.push_back(fmt::format("{}={}", name, value));
  return "(" + Join(settings, ", ") + ")";
}

// Sets a part of a new feed's identity, or checks it against the saved one.
Status Claim(std::string_view what, std::string& saved, const std::string& given) {
  if (!IsUtf8(given)) {
    return Error{fmt::format("the feed's {} is not valid UTF-8", what), "correct it"};
  }
  if (saved.empty()) saved = given;
  if (saved != given) return AnotherFeed(what, saved, given);
  return {};
}

Status DropAtSource(JobRecord record, const SourceFactory& make_source,
                    const std::stop_token& stop) {
  const std::unique_ptr<Source> source = make_source(record, false);
  TM_ASSIGN(const std::string identity, source->Connect(stop));
  TM_TRY(Claim("source", record.source, identity));
  return source->Drop(stop);
}

class Job {
 public:
  Job(const JobSpec& spec, StateStore& state, std::stop_token stop)
      : spec_(spec), state_(state), stop_(std::move(stop)) {}

  JobEnd Run() {
    if (Status loaded = Load(); !loaded) return {std::move(loaded)};
    if (record_.finished) return {ConfirmFinished()};
    started_ = spec_.waits_to_resume && !record_.checkpoint.start.is_zero();
    Status status = RunWithRetries();
    if (status) {
      record_.finished = true;
      status = state_.Save(record_);
    }
    const bool never_created = record_.checkpoint.start.is_zero();
    if (saved_ && (status || never_created || !spec_.resumable)) {
      Status cleaned = CleanUp(never_created);
      if (status) {
        status = std::move(cleaned);
      } else if (!cleaned) {
        LogWarning(cleaned.error());
      }
    }
    if (status) LogInfo("the feed has finished");
    return {std::move(status), started_};
  }

 private:
  Status Load() {
    TM_ASSIGN(auto saved, state_.Load());
    const auto fixed = FixedOptions(spec_.options);
    record_ =
        saved ? *std::move(saved) : JobRecord{.feed_id = RandomHex(16), .fixed_options = fixed};
    TM_TRY(Claim("list of tables", record_.targets, Describe(spec_.targets)));
    std::string options = Describe(record_.fixed_options);
    return Claim("list of fixed options", options, Describe(fixed));
  }

  // Repeats the clean-up, which a crash may have cut short.
  Status ConfirmFinished() {
    TM_TRY(OpenSink());
    TM_TRY(DropAtSource(record_, spec_.make_source, stop_));
    LogInfo("this feed has already finished; tidemark drop clears its state");
    return {};
  }

  Result<std::unique_ptr<Sink>> OpenSink() {
    TM_ASSIGN(auto sink,
              spec_.sink.open(spec_.sink.uri, {spec_.options, spec_.memory.sink_bytes}, stop_));
    TM_TRY(Claim("sink", record_.destination, sink->Destination()));
    return sink;
  }

  Status RunWithRetries() {
    std::minstd_rand random(std::random_device{}());
    for (Duration backoff = kBackoffMin;; backoff = std::min(backoff * 2, kBackoffMax)) {
      const Timestamp frontier = record_.checkpoint.frontier;
      Status status = Attempt();
      if (status || status.error().retry != Retry::kWithBackoff || !started_) return status;
      if (!spec_.resumable) {
        status.error().remedy =
            "tail keeps no state, so it cannot go on without a gap; tidemark run can";
        return status;
      }
      if (record_.checkpoint.frontier > frontier) backoff = kBackoffMin;
      const Duration pause(
          std::uniform_int_distribution(backoff.count() / 2, backoff.count())(random));
      LogWarning(status.error().In(
          fmt::format("retrying in {:.1f}s", std::chrono::duration<double>(pause).count())));
      TM_TRY(Sleep(pause, stop_));
    }
  }

  Status Attempt() {
    // The source outlives the sink, which holds its table versions.
    const std::unique_ptr<Source> source = spec_.make_source(record_, !started_);
    TM_ASSIGN(const std::string identity, source->Connect(stop_));
    TM_TRY(Claim("source", record_.source, identity));
    TM_ASSIGN(auto topics, source->Prepare(record_.checkpoint, stop_));

    TM_ASSIGN(const std::unique_ptr<Sink> sink, OpenSink());
    ++record_.epoch;
    TM_TRY(sink->Start({record_.feed_id, record_.epoch, std::move(topics)}, stop_));
    // This also saves a new feed's id, and with it the names of all that it is about to create.
    TM_TRY(state_.Save(record_));
    saved_ = true;

    const Checkpoint from = record_.checkpoint;
    if (!from.start.is_zero()) {
      started_ = true;
      LogInfo("resuming feed {} {}", record_.feed_id,
              from.frontier.is_zero() ? "from its start" : "after " + from.frontier.ToReadable());
    }
    const FeedLimits limits{.buffer_bytes = spec_.memory.buffer_bytes,
                            .aggregators = std::clamp(std::thread::hardware_concurrency(), 2U, 4U),
                            .stop_grace = kStopGrace};
    return RunFeed(
        spec_.options, limits, from, *source, *sink,
        [this](const Checkpoint& checkpoint) { return Save(checkpoint); }, stop_);
  }

  // The record changes only with the store, since a retry starts from it.
  Status Save(const Checkpoint& checkpoint) {
    JobRecord next = record_;
    next.checkpoint = checkpoint;
    TM_TRY(state_.Save(next));
    record_ = std::move(next);
    if (std::exchange(started_, true)) return {};
    LogInfo("started feed {} at {}", record_.feed_id, checkpoint.start.ToReadable());
    return spec_.on_created ? spec_.on_created() : Status();
  }

  Status CleanUp(bool forget) {
    const GraceStop give_up(stop_, kStopGrace);
    Status dropped = DropAtSource(record_, spec_.make_source, give_up.token());
    if (dropped) return forget ? state_.Remove() : Status();
    return Error{"cannot remove the feed's slot and publication: " + dropped.error().cause,
                 spec_.resumable ? "run tidemark drop" : "run tidemark drop --orphans"};
  }

  const JobSpec& spec_;
  StateStore& state_;
  const std::stop_token stop_;
  JobRecord record_;
  bool saved_ = false;
  bool started_ = false;
};

}  // namespace

// A larger buffer is no faster, and an event also takes room while it is encoded.
MemoryPlan::MemoryPlan(size_t total_bytes)
    : transaction_bytes(total_bytes / 2),
      buffer_bytes(std::min(total_bytes / 8, 16 * kMiB)),
      sink_bytes(total_bytes / 8) {}

Result<MemoryPlan> MemoryPlan::Parse(std::string_view max_memory) {
  constexpr size_t kBytesMin = 8 * kMiB;
  const auto bytes = ParseBytes(max_memory);
  if (!bytes) return bytes.error().In("--max-memory");
  if (*bytes >= kBytesMin) return MemoryPlan(*bytes);
  return Error{"--max-memory is too low", "give at least " + FormatBytes(kBytesMin)};
}

JobEnd RunJob(const JobSpec& spec, StateStore& state, const std::stop_token& stop) {
  return Job(spec, state, stop).Run();
}

Status DropJob(const JobRecord& record, const SourceFactory& make_source, StateStore& state,
               const std::stop_token& stop) {
  TM_TRY(DropAtSource(record, make_source, stop));
  return state.Remove();
}

}  // namespace tidemark
