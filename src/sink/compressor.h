#pragma once

#include <memory>
#include <string_view>

#include "base/bytes.h"
#include "columnar/parquet_module.h"
#include "spec/sink_options.h"

namespace tidemark {

// Compresses a stream of bytes into one gzip member or one zstd frame. For one thread.
class Compressor {
 public:
  virtual ~Compressor() = default;
  // Takes `data`, and appends the output that is ready to `out`. The call with `last` appends all
  // the rest.
  virtual void Compress(std::string_view data, bool last, Bytes& out) = 0;
};

enum class GzipHeader : uint8_t { kWritten, kOmitted };

// Null for Compression::kNone.
std::unique_ptr<Compressor> MakeCompressor(Compression compression,
                                           GzipHeader header = GzipHeader::kWritten);
// Returns about how much memory one compressor takes.
size_t CompressorBytes(Compression compression);

// Parquet is always compressed, by default with zstd.
inline columnar::Codec ParquetCodecOf(Compression compression) {
  return compression == Compression::kGzip ? columnar::Codec::kGzip : columnar::Codec::kZstd;
}

}  // namespace tidemark
