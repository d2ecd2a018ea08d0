#include "sink/kafka/checkpoint_topic.h"

#include <fmt/format.h>

#include "base/text.h"
#include "sink/kafka/reader.h"

namespace tidemark::kafka {
namespace {

constexpr size_t kPieceBytes = 256 * kKiB;

}  // namespace

Result<std::optional<std::string>> CheckpointTopic::Read(const OnTransientError& on_stall,
                                                         const std::stop_token& stop) const {
  TM_ASSIGN(const auto reader, Reader::Open(config_));
  TM_TRY(reader->Add({config_.checkpoint_topic}, stop));
  std::map<std::string, std::string> latest;
  for (Instant warning_due = MonotonicNow() + kStallWarning; !reader->is_at_ends();) {
    TM_ASSIGN(const auto record, reader->Next(stop));
    if (record && record->key.starts_with(feed_id_))
      latest[std::string(record->key)] = record->value;
    if (record || MonotonicNow() < warning_due || !on_stall) continue;
    warning_due = MonotonicNow() + kStallWarning;
    on_stall({"still reading the checkpoint from the Kafka topic " + config_.checkpoint_topic,
              "check the brokers; another feed that has died in a transaction holds this up until "
              "it resumes, or for its transaction.timeout.ms"});
  }
  const std::string_view first = latest[feed_id_];
  if (first.empty()) return std::nullopt;
  // If anything is missing, the checkpoint's own checksum says so.
  const size_t space = first.find(' ');
  const size_t pieces = ParseNumber<size_t>(first.substr(0, space)).value_or(0);
  std::string checkpoint(first.substr(space + 1));
  for (size_t piece = 0; piece < pieces && latest.contains(KeyOf(piece)); ++piece) {
    checkpoint += latest[KeyOf(piece)];
  }
  return checkpoint;
}

CheckpointTopic::Records CheckpointTopic::RecordsFor(std::string_view checkpoint) {
  const auto [start, rest] = splitter_.Split(checkpoint);
  Records records;
  if (rest) {
    for (pieces_ = 0; pieces_ * kPieceBytes < rest->size(); ++pieces_) {
      records.emplace_back(KeyOf(pieces_), rest->substr(pieces_ * kPieceBytes, kPieceBytes));
    }
  }
  records.emplace_back(feed_id_, fmt::format("{} {}", pieces_, start));
  return records;
}

Result<TopicInfo> EnsureCheckpointTopic(Client& client, const std::string& name,
                                        const std::stop_token& stop) {
  // Ask for small segments: Kafka compacts only closed segments, and each start reads all that is
  // not yet compacted. Confluent Cloud allows none smaller than this.
  TM_ASSIGN(auto topics, EnsureTopics(client, {name}, stop, {{"cleanup.policy", "compact"}},
                                      {{"segment.bytes", "52428800"}}));
  const TopicInfo& info = topics[name];
  if (info.cleanup_policy.empty() || info.cleanup_policy == "compact") return info;
  return Error{fmt::format("the Kafka topic {} has cleanup.policy={}, so it would lose checkpoints",
                           name, info.cleanup_policy),
               "set that to compact, or name another topic with checkpoint_topic="};
}

}  // namespace tidemark::kafka
