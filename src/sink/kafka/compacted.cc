#include "sink/kafka/compacted.h"

#include <chrono>
#include <cstdint>

#include "base/sorter.h"
#include "base/wire.h"
#include "sink/kafka/reader.h"

namespace tidemark::kafka {
namespace {

// Passes on each record up to the ends that the topics have now.
template <typename Take>
Status ReadToEnds(const Config& config, Reader::Scope scope, const std::vector<std::string>& topics,
                  const std::stop_token& stop, Take take) {
  constexpr Duration kSilenceMax = std::chrono::minutes(1);
  TM_ASSIGN(const auto reader, Reader::Open(config, scope));
  TM_TRY(reader->Add(topics, stop));
  for (Instant deadline = MonotonicNow() + kSilenceMax; !reader->is_at_ends();) {
    TM_ASSIGN(const auto record, reader->Next(stop));
    if (record) {
      TM_TRY(take(*record));
      deadline = MonotonicNow() + kSilenceMax;
    } else if (MonotonicNow() > deadline) {
      return Error{"Kafka has stopped giving the messages of " + topics.front(),
                   "check the brokers", Retry::kWithBackoff};
    }
  }
  return {};
}

}  // namespace

Status CheckReadable(const Config& config, const std::vector<std::string>& topics,
                     const std::stop_token& stop) {
  Status read = ReadToEnds(config, Reader::Scope::kNothing, topics, stop,
                           [](const Reader::Record& /*record*/) { return Status(); });
  if (read || !read.error().is_permanent()) return read;
  return Error{read.error().cause + "; a truncate or a drop has to delete a compacted topic's keys",
               "let this user read it, or give the feed on_truncate='ignore' and on_drop='ignore'"};
}

Status ForEachHeldKey(const Config& config, const SinkContext& context, const std::string& topic,
                      RemovalEncoder& encoder, Timestamp removal, const VisitKey& visit,
                      const std::stop_token& stop) {
  // An exactly-once feed has to read uncommitted messages, to see the rows in its own open
  // transaction. It then sees aborted deletes too, so any key may still have a row.
  const bool sees_aborted = context.options.is_transactional();
  // A record for the sorter is the partition, the key, the offset, and whether the message at that
  // offset may hold a row.
  constexpr size_t kAfterKeyBytes = sizeof(int64_t) + 1;
  Sorter sorter(context.spill, stop);
  std::string record;
  const auto add = [&](const Reader::Record& read) {
    if (read.key.empty() || read.key == KeyForResolved(read.value, context.encoding))
      return Status();
    record.clear();
    AppendBigEndian(read.partition, record);
    AppendBigEndian(static_cast<uint32_t>(read.key.size()), record);
    record += read.key;
    AppendBigEndian(read.offset, record);
    record += static_cast<char>(sees_aborted || encoder.MayHoldRow(read.value, removal));
    return sorter.Add(record);
  };
  TM_TRY(ReadToEnds(config, sees_aborted ? Reader::Scope::kAll : Reader::Scope::kCommitted, {topic},
                    stop, add));
  TM_TRY(sorter.Finish());
  for (record.clear();;) {
    TM_ASSIGN(const auto next, sorter.Next());
    const std::string_view place =
        std::string_view(record).substr(0, record.size() - kAfterKeyBytes);
    if (!record.empty() && record.back() != 0 && !(next && next->starts_with(place))) {
      WireReader in(place);
      const int partition = in.Read<int>();
      TM_TRY(visit(partition, in.Take(in.Read<uint32_t>())));
    }
    if (!next) return {};
    record = *next;
  }
}

}  // namespace tidemark::kafka
