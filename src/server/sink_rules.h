#pragma once

#include <string>

#include "sink/registry.h"

namespace tidemark::server {

// A client's sink must not reach the server's own files. Each time that it is opened, this puts a
// nodelocal path below `files_dir`, and refuses any other path outside it, and any Kafka property
// that names a file or a program. Unless the server's own file has declared the sink, it also keeps
// the server's AWS credentials from the client's endpoints.
SinkChoice Confined(SinkChoice sink, const std::string& files_dir, bool is_declared);

}  // namespace tidemark::server
