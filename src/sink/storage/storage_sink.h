#pragma once

#include "base/uri.h"
#include "sink/sink.h"
#include "sink/storage/volume.h"

namespace tidemark {

// Refuses a parameter that is neither `of_volume` nor one of every storage sink.
Status CheckStorageParameters(const Uri& uri, std::vector<std::string_view> of_volume);

// Gathers messages into files, and names those.
Result<std::unique_ptr<Sink>> MakeStorageSink(const Uri& uri, const SinkContext& context,
                                              std::unique_ptr<Volume> volume);

}  // namespace tidemark
