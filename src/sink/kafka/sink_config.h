#pragma once

#include <string_view>

#include "sink/kafka/config.h"

namespace tidemark::kafka {

// Translates the JSON of the kafka_sink_config option. Member names match in any case.
Status ApplySinkConfig(std::string_view text, Properties& properties);

}  // namespace tidemark::kafka
