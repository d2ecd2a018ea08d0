#include "sink/compressor.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <algorithm>

namespace tidemark {
namespace {

constexpr uInt kStepBytes = 64 * kKiB;

// Both compressors use their fastest level: a feed that falls behind makes the source keep its log.
class GzipCompressor final : public Compressor {
 public:
  explicit GzipCompressor(GzipHeader header) {
    const int window_bits = header == GzipHeader::kWritten ? 15 + 16 : -15;
    TM_CHECK(deflateInit2(&stream_, Z_BEST_SPEED, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY) ==
             Z_OK);
  }
  ~GzipCompressor() override { deflateEnd(&stream_); }

  void Compress(std::string_view data, bool last, Bytes& out) override {
    while (true) {
      const auto offered = static_cast<uInt>(std::min<size_t>(data.size(), kStepBytes));
      stream_.next_in = reinterpret_cast<const Bytef*>(data.data());
      stream_.avail_in = offered;
      stream_.next_out = reinterpret_cast<Bytef*>(out.Room(kStepBytes));
      stream_.avail_out = kStepBytes;
      const int code = deflate(&stream_, last && offered == data.size() ? Z_FINISH : Z_NO_FLUSH);
      TM_CHECK(code != Z_STREAM_ERROR);
      out.Advance(kStepBytes - stream_.avail_out);
      data.remove_prefix(offered - stream_.avail_in);
      if (last ? code == Z_STREAM_END : data.empty()) return;
    }
  }

 private:
  z_stream stream_{};
};

class ZstdCompressor final : public Compressor {
 public:
  ZstdCompressor() {
    TM_CHECK(context_ != nullptr);
    ZSTD_CCtx_setParameter(context_, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(context_, ZSTD_c_checksumFlag, 1);
  }
  ~ZstdCompressor() override { ZSTD_freeCCtx(context_); }

  void Compress(std::string_view data, bool last, Bytes& out) override {
    ZSTD_inBuffer input{data.data(), data.size(), 0};
    while (true) {
      ZSTD_outBuffer output{out.Room(kStepBytes), kStepBytes, 0};
      const size_t unwritten =
          ZSTD_compressStream2(context_, &output, &input, last ? ZSTD_e_end : ZSTD_e_continue);
      TM_CHECK(ZSTD_isError(unwritten) == 0);
      out.Advance(output.pos);
      if (last ? unwritten == 0 : input.pos == input.size) return;
    }
  }

 private:
  ZSTD_CCtx* context_ = ZSTD_createCCtx();
};

}  // namespace

size_t CompressorBytes(Compression compression) {
  if (compression == Compression::kGzip) return 300 * kKiB;
  return compression == Compression::kZstd ? 1400 * kKiB : 0;
}

std::unique_ptr<Compressor> MakeCompressor(Compression compression, GzipHeader header) {
  if (compression == Compression::kGzip) return std::make_unique<GzipCompressor>(header);
  if (compression == Compression::kZstd) return std::make_unique<ZstdCompressor>();
  return nullptr;
}

}  // namespace tidemark
