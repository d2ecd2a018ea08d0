#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "sink/compressor.h"
#include "spec/encoder_options.h"

namespace tidemark {

// Turns runs of records into the bytes of one file. For one thread.
class Framer {
 public:
  virtual ~Framer() = default;
  // The result points into `records` or `scratch`. The `last` call ends the file.
  virtual Result<std::string_view> Frame(std::string_view records, size_t count, bool last,
                                         Bytes& scratch) = 0;
};

// How a sink's files are written.
struct FileFormat {
  Format format = Format::kJson;
  Compression compression = Compression::kNone;
  size_t memory_limit_bytes = 0;  // The sink's.

  // Such as ".ndjson.gz".
  std::string Extension() const;
  // About how much memory one framer takes.
  size_t FramerBytes() const;
  // Writes lines if `schema` is null. A schema must outlive the framer.
  Result<std::unique_ptr<Framer>> MakeFramer(const std::string* schema) const;
};

}  // namespace tidemark
