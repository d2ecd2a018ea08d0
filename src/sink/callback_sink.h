#pragma once

#include <functional>
#include <string_view>

#include "sink/registry.h"

namespace tidemark {

// Takes the messages of a feed that has no sink of its own, on the thread that runs the feed.
struct MessageReader {
  // A resolved message has an empty topic and key. An empty value is null.
  std::function<Status(std::string_view topic, std::string_view key, std::string_view value)> take;
  // After each batch.
  std::function<Status()> flush = [] { return Status(); };
};

SinkChoice CallbackSink(MessageReader reader);

}  // namespace tidemark
