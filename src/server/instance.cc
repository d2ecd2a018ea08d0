#include "server/instance.h"

#include <algorithm>

#include "server/sink_rules.h"
#include "source/poller/store_source.h"

namespace tidemark::server {

Result<std::unique_ptr<Instance>> Instance::Open(InstanceOptions options,
                                                 const std::stop_token& stop) {
  if (options.files_dir.empty()) options.files_dir = options.state + "/files";
  std::unique_ptr<Instance> instance(new Instance(std::move(options)));
  const InstanceOptions& given = instance->options_;
  TM_ASSIGN(instance->lock_, LockStateDirectory(given.state));
  TM_ASSIGN(instance->store_, store::Store::Open(given.state + "/store", given.store));
  instance->scheduler_.emplace(given.state + "/jobs",
                               std::bind_front(&Instance::SpecifyJob, instance.get()), stop);
  TM_ASSIGN(const auto unfinished, instance->scheduler_->ResumeAll());
  store::Timeline& timeline = instance->store().timeline();
  for (const std::string& job : timeline.Protections()) {
    if (!unfinished.contains(job)) TM_TRY(timeline.Unprotect(job));
  }
  return instance;
}

JobEnd Instance::Stream(const CreateChangefeed& feed, SinkChoice sink,
                        std::function<Status()> on_started, const std::stop_token& stop) {
  auto spec = Specify(feed, std::move(sink), "");
  if (!spec) return {spec.error()};
  spec->on_created = std::move(on_started);
  return RunJob(*spec, *MakeMemoryState(), stop);
}

Result<JobSpec> Instance::SpecifyJob(const CreateChangefeed& feed, const std::string& id) {
  TM_ASSIGN(SinkChoice sink, ChooseSink(feed.sink_uri));
  TM_TRY(Confine(sink, options_.files_dir));
  return Specify(feed, std::move(sink), id);
}

Result<JobSpec> Instance::Specify(const CreateChangefeed& feed, SinkChoice sink,
                                  const std::string& protection) {
  TM_ASSIGN(const Options options,
            ResolveOptions(feed.options, sink.sink_class, SourceClass::kStore));
  const poller::Config config{feed.targets,
                              options,
                              protection,
                              {.threads = std::clamp(std::thread::hardware_concurrency(), 2U, 4U)}};
  const auto make_source = [this, config](const JobRecord& /*record*/, bool /*first*/) {
    return poller::MakeSource(*store_, config);
  };
  return JobSpec{feed.targets, options,         std::move(sink),
                 make_source,  options_.memory, !protection.empty()};
}

}  // namespace tidemark::server
