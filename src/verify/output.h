#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string_view>
#include <vector>

#include "job/spec.h"
#include "verify/report.h"

namespace tidemark::verify {

// One message, in JSON. Its views last for the call that gets it.
struct Delivery {
  size_t stream = 0;       // A sequence that has its own order and resolved messages, from zero.
  std::string_view topic;  // As the feed names it. Empty if the value has to say.
  std::string_view key;
  std::string_view value;
  std::string_view place;  // With `position`, for a finding.
  int64_t position = 0;
  bool is_after_trim = false;  // The stream's messages before this one are gone.
};

// Reads back what a feed has delivered, from the beginning. What it cannot read is a fault.
class Output {
 public:
  using Visit = std::function<Status(const Delivery&)>;

  virtual ~Output() = default;

  // Passes on some of what it has not yet read, or waits a moment for more. Returns whether it has
  // come to the end of what there was at first.
  virtual Result<bool> ReadMore(const Visit& visit, const std::stop_token& stop) = 0;
  virtual size_t streams() const = 0;
};

Result<std::unique_ptr<Output>> OpenKafkaOutput(const JobSpec& spec,
                                                const std::vector<TableVersion>& tables,
                                                Report& report, const std::stop_token& stop);
// For a directory, or for S3. With `has_stragglers`, a slower shard may still add files that sort
// before another's, so it reads only as far as the last resolved marker.
Result<std::unique_ptr<Output>> OpenFileOutput(const JobSpec& spec,
                                               const std::vector<TableVersion>& tables,
                                               bool has_stragglers, Report& report,
                                               const std::stop_token& stop);

}  // namespace tidemark::verify
