#pragma once

#include <memory>

#include "base/uri.h"
#include "sink/sink.h"

namespace tidemark {

// kafka://host:port[,host:port]
Result<std::unique_ptr<Sink>> OpenKafkaSink(const Uri& uri, const SinkContext& context,
                                            const std::stop_token& stop);

std::string KafkaTopicFor(const Uri& uri, std::string_view table_topic);

}  // namespace tidemark
