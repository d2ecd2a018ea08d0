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

// Compares all that a feed has delivered with all that its tables hold, by sorting both by key. Add
// both, and then call Judge. For one thread. The constructor's arguments must outlive the history.
class History {
 public:
  History(const JobSpec& spec, const SpillSpace& space, const Names& columns, Report& report,
          const std::stop_token& stop)
      : spec_(spec), columns_(columns), report_(report), sorter_(space, stop) {}

  // Add each stream's messages in the order of their delivery.
  Status AddDelivered(const DeliveredMessage& delivery, const Entry& entry);
  // Returns the lowest and the highest resolved timestamp among the first `streams` streams.
  std::pair<Timestamp, Timestamp> Resolved(size_t streams);

  // Marks `topic` for comparison with its table. The table's rows were read at some time after
  // `settled`, and before the last message.
  void Compare(const std::string& topic, Timestamp settled);
  Status AddSourceRow(const std::string& topic, const Entry& entry);

  Status Judge();

 private:
  struct Stream {
    Timestamp resolved;
    bool is_trimmed = false;
  };
  // A change's timestamp, and its place in its transaction.
  using Moment = std::pair<Timestamp, uint32_t>;
  struct Topic {
    std::optional<Timestamp> settled;  // Set only if the topic is compared with its table.
    std::set<Moment> removals;
    Moment partition_removal;  // The time of the latest removal of a partition.
    bool is_trimmed = false;
  };
  struct Version {
    Timestamp timestamp;
    uint32_t seq = 0;
    uint64_t order = 0;
    Entry::Kind kind = Entry::Kind::kDelete;
    bool is_late = false;        // The version came after its stream was resolved past it.
    bool may_be_repeat = false;  // The version may repeat a message that the sink has removed.
    Digest digest;

    Moment moment() const { return {timestamp, seq}; }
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
