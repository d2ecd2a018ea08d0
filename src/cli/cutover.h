#pragma once

#include <stop_token>
#include <string>
#include <thread>

#include "job/job.h"

namespace tidemark::cli {

// Answers tidemark cutover for a feed of tidemark run, since only that process knows the sink's
// secrets. The two talk through files in the state directory. The destructor waits for a cutover
// that has ended the job.
class CutoverDesk {
 public:
  // `job` must outlive the desk.
  CutoverDesk(std::string state, std::string source, const Job& job);
  ~CutoverDesk();

 private:
  void Serve(const std::stop_token& stop) const;

  const std::string state_;
  const std::string source_;
  const Job& job_;
  std::jthread thread_;
};

}  // namespace tidemark::cli
