#pragma once

#include "base/uri.h"
#include "sink/sink.h"
#include "sink/storage/volume.h"

namespace tidemark {

// Refuses a parameter that is neither in `of_volume` nor common to all storage sinks.
Status CheckStorageParameters(const Uri& uri, std::vector<std::string_view> of_volume);

// Makes a sink that gathers messages into files, and publishes the files on `volume`.
Result<std::unique_ptr<Sink>> MakeStorageSink(const Uri& uri, const SinkContext& context,
                                              std::unique_ptr<Volume> volume);

}  // namespace tidemark
