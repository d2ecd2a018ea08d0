#pragma once

#include <string>

#include "sink/registry.h"

namespace tidemark::server {

// A client's sink must not reach the server's own files. Each time that it is opened, this puts a
// nodelocal path below `files_dir`, and refuses any other path outside it, and any Kafka property
// that names a file or a program.
SinkChoice Confined(SinkChoice sink, const std::string& files_dir);

}  // namespace tidemark::server
