#pragma once

#include <memory>
#include <string_view>

#include "base/bytes.h"
#include "spec/sink_options.h"

namespace tidemark {

// Writes one gzip member or one zstd frame.
class Compressor {
 public:
  virtual ~Compressor() = default;
  // Appends to `out` what is ready. The `last` call appends all the rest.
  virtual void Compress(std::string_view data, bool last, Bytes& out) = 0;
};

enum class GzipHeader : uint8_t { kWritten, kOmitted };

// Null for Compression::kNone.
std::unique_ptr<Compressor> MakeCompressor(Compression compression,
                                           GzipHeader header = GzipHeader::kWritten);
// About how much memory one takes.
size_t CompressorBytes(Compression compression);

}  // namespace tidemark
