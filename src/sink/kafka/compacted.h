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
// each key that the topic holds. Only reading the topic tells which those are.

// Refuses topics that this user may not read.
Status CheckReadable(const Config& config, const std::vector<std::string>& topics,
                     const std::stop_token& stop);

using VisitKey = std::function<Status(int partition, std::string_view key)>;

// Visits the keys of `topic` that may have a row from before `removal`, once for each partition
// that has them. All that the feed has sent is flushed.
Status ForEachHeldKey(const Config& config, const SinkContext& context, const std::string& topic,
                      RemovalEncoder& encoder, Timestamp removal, const VisitKey& visit,
                      const std::stop_token& stop);

}  // namespace tidemark::kafka
