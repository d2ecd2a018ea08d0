#include "verify/history.h"

#include <fmt/format.h>

#include <algorithm>

namespace tidemark::verify {
namespace {

using enum Entry::Kind;

// One of these follows the key in a record, so that the table's row sorts before the key's
// versions.
constexpr char kFromSource = 0;
constexpr char kFromOutput = 1;

}  // namespace

// Checks one key. Its versions arrive in the order of their timestamps, and then of their delivery.
class History::KeyJudge {
 public:
  KeyJudge(History& history, RecordStart start)
      : history_(history),
        options_(history.spec_.options),
        start_(std::move(start)),
        topic_(history.topics_[start_.topic]),
        fetches_(history.spec_.source.omits_unchanged_values &&
                 options_.source.unchanged_values == UnchangedValues::kFetch) {}

  bool IsFor(const RecordStart& start) const {
    return start.topic == start_.topic && start.key == start_.key;
  }
  void SetSourceRow(Digest row) {
    if (row_)
      history_.report_.Difference(history_.topic_names_[start_.topic], start_.key,
                                  "several shards have it, which needs the option shard_in_value");
    row_ = std::move(row);
  }

  void Add(Version version) {
    has_letter_ |= version.kind == kDeadLetter;
    if (version.kind == kDeadLetter) return;
    if (last_ && version.moment() == last_->moment()) return AddRepeat(*last_, version);
    const std::string time = version.timestamp.ToString();
    if (version.is_late)
      Fault(fmt::format("its version at {} came after a resolved timestamp past it", time));
    if (last_ && version.order < last_->order && !version.may_be_repeat) {
      Fault(fmt::format("its version at {} came before that at {}", time,
                        last_->timestamp.ToString()));
    }
    // The key's previous state lasted past `settled`, so the table may have been read in that
    // state.
    if (topic_.settled && version.timestamp > *topic_.settled &&
        (!last_ || last_->timestamp != version.timestamp))
      Consider(*topic_.settled, false);
    last_ = std::move(version);
  }

  void Finish() {
    if (!topic_.settled) return;
    Consider(*topic_.settled, true);
    if (!has_match_)
      history_.report_.Difference(history_.topic_names_[start_.topic], start_.key, mismatch_);
  }

 private:
  void AddRepeat(const Version& first, const Version& repeat) {
    ++history_.report_.summary().repeats;
    const std::string time = repeat.timestamp.ToString();
    if (options_.sink.is_transactional())
      Fault(fmt::format("its version at {} came more than once", time));
    if ((first.kind == kDelete) != (repeat.kind == kDelete) ||
        FindDifference(first.digest, repeat.digest, {fetches_})) {
      Fault(fmt::format("its version at {} came again with other contents", time));
    }
  }

  // Compares the table's row with the state that the versions so far give.
  void Consider(Timestamp settled, bool is_last) {
    if (has_match_) return;
    const auto removal =
        last_ ? topic_.removals.upper_bound(last_->moment()) : topic_.removals.end();
    const bool is_removed = removal != topic_.removals.end();
    if (!row_) {
      has_match_ = !last_ || last_->kind != kRow || is_removed;
      if (!has_match_ && topic_.partition_removal > last_->moment()) {
        Excuse("rows that may have left with a partition are not compared");
      }
      mismatch_ = "the output has it, and the table does not";
    } else if (!last_) {
      mismatch_ = has_letter_ ? "it is a dead letter" : "the table has it, and the output does not";
      if (!is_last || has_letter_) return;
      if (topic_.is_trimmed) Excuse("rows whose messages Kafka has removed are not compared");
      if (options_.source.initial_scan == InitialScan::kNo) {
        Excuse("rows that have no message are not compared, since the feed had no scan");
      }
    } else if (last_->kind == kDelete || (is_removed && removal->first <= settled)) {
      mismatch_ = "the table has it, and the output has removed it";
    } else {
      // A value that was fetched may be a later version's.
      const auto column = FindDifference(
          *row_, last_->digest,
          {fetches_ && !is_last, options_.source.schema_policy == SchemaPolicy::kNoBackfill});
      has_match_ = !column;
      if (column)
        mismatch_ =
            fmt::format("it differs from the table in the column {}", history_.columns_[*column]);
    }
  }

  void Excuse(const char* why) {
    has_match_ = true;
    history_.report_.summary().uncompared.insert(why);
  }

  void Fault(std::string_view what) {
    history_.report_.Fault(history_.topic_names_[start_.topic], start_.key, what);
  }

  History& history_;
  const Options& options_;
  const RecordStart start_;
  const Topic& topic_;
  const bool fetches_;
  std::optional<Digest> row_;
  std::optional<Version> last_;  // The latest version, as it was first delivered.
  bool has_letter_ = false;
  bool has_match_ = false;
  std::string mismatch_;
};

Status History::AddDelivered(const DeliveredMessage& delivery, const Entry& entry) {
  Stream& stream = streams_[delivery.stream];
  stream.is_trimmed |= delivery.is_after_trim;
  const uint32_t number =
      topic_names_.NumberOf(delivery.topic.empty() ? entry.topic : delivery.topic);
  Topic& topic = topics_[number];
  topic.is_trimmed |= stream.is_trimmed;
  if (entry.kind == kResolved) {
    stream.resolved = std::max(stream.resolved, entry.timestamp);
  } else if (entry.kind == kRemoval) {
    topic.removals.emplace(entry.timestamp, entry.seq);
  } else if (entry.kind == kPartitionRemoval) {
    topic.partition_removal = std::max(topic.partition_removal, Moment(entry.timestamp, entry.seq));
  } else if (entry.kind != kOther) {
    std::string record = StartRecord(number, entry.key) + kFromOutput;
    AppendBigEndian(entry.timestamp.wall_nanos, record);
    AppendBigEndian(entry.timestamp.logical, record);
    AppendBigEndian(entry.seq, record);
    AppendBigEndian(++order_, record);
    record += static_cast<char>(entry.kind);
    record += static_cast<char>(entry.timestamp <= stream.resolved);
    record += static_cast<char>(stream.is_trimmed && stream.resolved.is_zero());
    AppendDigest(entry.digest, record);
    return sorter_.Add(record);
  }
  return {};
}

std::pair<Timestamp, Timestamp> History::Resolved(size_t streams) {
  std::pair bounds{streams_[0].resolved, streams_[0].resolved};
  for (size_t stream = 1; stream < streams; ++stream) {
    const Timestamp resolved = streams_[stream].resolved;
    bounds = {std::min(bounds.first, resolved), std::max(bounds.second, resolved)};
  }
  return bounds;
}

void History::Compare(const std::string& topic, Timestamp settled) {
  Topic& compared = topics_[topic_names_.NumberOf(topic)];
  compared.settled = settled;
  // Where tables share a stream, a resolved message names none of them.
  compared.is_trimmed |= topics_[topic_names_.NumberOf("")].is_trimmed;
}

Status History::AddSourceRow(const std::string& topic, const Entry& entry) {
  std::string record = StartRecord(topic_names_.NumberOf(topic), entry.key) + kFromSource;
  AppendDigest(entry.digest, record);
  return sorter_.Add(record);
}

Status History::Judge() {
  report_.Show("sorting", 0);
  TM_TRY(sorter_.Finish());
  std::optional<KeyJudge> judge;
  for (uint64_t count = 0;; report_.Step("comparing", count)) {
    TM_ASSIGN(const auto record, sorter_.Next());
    WireReader in(record.value_or(""));
    RecordStart start = TakeStart(in);
    if (judge && (!record || !judge->IsFor(start))) {
      judge->Finish();
      judge.reset();
    }
    if (!record) return {};
    if (!judge) judge.emplace(*this, std::move(start));
    if (in.Read<char>() == kFromSource) {
      judge->SetSourceRow(TakeDigest(in));
    } else {
      judge->Add({{in.Read<int64_t>(), in.Read<int32_t>()},
                  in.Read<uint32_t>(),
                  in.Read<uint64_t>(),
                  static_cast<Entry::Kind>(in.Read<uint8_t>()),
                  in.Read<bool>(),
                  in.Read<bool>(),
                  TakeDigest(in)});
    }
  }
}

}  // namespace tidemark::verify
