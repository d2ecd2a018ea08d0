#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "base/wait.h"
#include "job/job.h"

namespace tidemark {

// Runs feeds in the background, each on its own thread and with its own directory, which is named
// by the job's id. For any number of threads.
class Scheduler {
 public:
  using Specify =
      std::function<Result<JobSpec>(const CreateChangefeed& feed, const std::string& id)>;

  // The jobs stop when `stop` does, or when the scheduler is destroyed.
  Scheduler(std::string directory, Specify specify, const std::stop_token& stop)
      : directory_(std::move(directory)), specify_(std::move(specify)), stop_(stop) {}
  ~Scheduler() { stop_.Stop(); }

  // Starts the saved jobs. Returns the ids of all that have not finished, with those that cannot
  // start, which it logs.
  Result<std::set<std::string>> ResumeAll();
  // Returns the id once the feed has started and will survive a crash. A refusal leaves nothing.
  Result<int64_t> Create(const CreateChangefeed& feed);

 private:
  std::string PathOf(const std::string& id) const { return directory_ + "/" + id; }
  // False if there is nothing left to run.
  Result<bool> Resume(const std::string& id);
  Status Start(const CreateChangefeed& feed, const std::string& id);
  void Launch(const std::string& id, JobSpec spec, std::shared_ptr<StateStore> state,
              std::function<void(const Error&)> on_refused);
  void Discard(const std::string& id) const;

  const std::string directory_;
  const Specify specify_;
  ChildStop stop_;
  std::mutex mutex_;
  int64_t last_id_ = 0;
  std::list<std::pair<std::atomic<bool>, std::jthread>> threads_;  // With whether each has ended.
};

}  // namespace tidemark
