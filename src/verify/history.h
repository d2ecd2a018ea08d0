#pragma once

#include <map>
#include <optional>
#include <set>
#include <stop_token>

#include "base/sorter.h"
#include "job/spec.h"
#include "sink/readback.h"
#include "verify/decoder.h"
#include "verify/report.h"

namespace tidemark::verify {

// All that a feed has delivered and all that its tables hold, sorted by key. Add both, then Judge.
class History {
 public:
  History(const JobSpec& spec, const SpillSpace& space, const Names& columns, Report& report,
          const std::stop_token& stop)
      : spec_(spec), columns_(columns), report_(report), sorter_(space, stop) {}

  // In the order of delivery, within each stream.
  Status AddDelivered(const DeliveredMessage& delivery, const Entry& entry);
  // The lowest resolved timestamp of the first `streams`, and the highest.
  std::pair<Timestamp, Timestamp> Resolved(size_t streams);

  // Its rows follow, as they were at some time after `settled`, and before the last message.
  void Compare(const std::string& topic, Timestamp settled);
  Status AddSourceRow(const std::string& topic, const Entry& entry);

  Status Judge();

 private:
  struct Stream {
    Timestamp resolved;
    bool is_trimmed = false;
  };
  struct Topic {
    std::optional<Timestamp> settled;  // Nothing unless it is compared.
    std::set<Timestamp> removals;
    Timestamp partition_removal;  // The last.
    bool is_trimmed = false;
  };
  struct Version {
    Timestamp timestamp;
    uint64_t order = 0;
    Entry::Kind kind = Entry::Kind::kDelete;
    bool is_late = false;        // Its stream had been resolved past it.
    bool may_be_repeat = false;  // Of a message that is gone.
    Digest digest;
  };
  class KeyJudge;

  const JobSpec& spec_;
  const Names& columns_;
  Report& report_;
  Sorter sorter_;
  Names topic_names_;
  std::map<uint32_t, Topic> topics_;
  std::map<size_t, Stream> streams_;
  uint64_t order_ = 0;
};

}  // namespace tidemark::verify
