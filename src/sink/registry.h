#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/uri.h"
#include "sink/sink.h"

namespace tidemark {

// Checks the URI and reaches the sink, within seconds. It changes nothing there.
using OpenSink = Result<std::unique_ptr<Sink>>(const Uri& uri, const SinkContext& context,
                                               const std::stop_token& stop);

struct SinkChoice {
  Uri uri;
  SinkClass sink_class = SinkClass::kStdout;
  std::function<OpenSink> open;

  // What consumers call a table's topic.
  std::string TopicFor(const std::string& table_topic) const;
};

// No URI means stdout.
Result<SinkChoice> ChooseSink(const std::optional<std::string>& uri);

}  // namespace tidemark
