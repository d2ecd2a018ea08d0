#pragma once

#include <string>
#include <vector>

#include "base/http.h"
#include "spec/encoder_options.h"
#include "spec/sink_options.h"

namespace tidemark::webhook {

struct Config {
  std::string url;   // May hold secrets.
  std::string name;  // The URL's scheme and host.
  std::string path;  // No error quotes the path, since it is often a token.
  std::vector<std::string> headers;
  HttpConfig http;
  bool is_csv = false;
  Compression compression = Compression::kNone;

  // A request is sent once it has this many messages or bytes, or once its first message has waited
  // for `linger`.
  size_t messages_max = 1000;
  size_t bytes_max = kMiB;
  Duration linger{};

  uint64_t retries_max = 3;
  Duration backoff = std::chrono::milliseconds(500);

  static Result<Config> Read(const Uri& uri, const SinkOptions& options, Format format);
};

}  // namespace tidemark::webhook
