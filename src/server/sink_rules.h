#pragma once

#include <string>

#include "sink/registry.h"

namespace tidemark::server {

// A client's sink must not reach the server's own files. This puts a nodelocal path below
// `files_dir`, and refuses any other path outside it, and any Kafka property that names a file or
// a program.
Status Confine(SinkChoice& sink, const std::string& files_dir);

}  // namespace tidemark::server
