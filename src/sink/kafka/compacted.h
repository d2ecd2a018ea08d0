#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/timestamp.h"
#include "encode/removal.h"
#include "sink/kafka/config.h"
#include "sink/sink.h"

namespace tidemark::kafka {

// A compacted topic takes no message without a key, so a truncate or a drop becomes a delete of
// each key that the topic holds. The only way to find those keys is to read the topic.

// Refuses topics that this user may not read.
Status CheckReadable(const Config& config, const std::vector<std::string>& topics,
                     const std::stop_token& stop);

using VisitKey = std::function<Status(int partition, std::string_view key)>;

// Visits each key of `topic` that may have a row from before `removal`, once for each partition
// that has the key. The caller must have flushed all that the feed has sent.
Status ForEachHeldKey(const Config& config, const SinkContext& context, const std::string& topic,
                      RemovalEncoder& encoder, Timestamp removal, const VisitKey& visit,
                      const std::stop_token& stop);

}  // namespace tidemark::kafka
