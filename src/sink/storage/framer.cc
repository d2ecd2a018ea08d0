#include "sink/storage/framer.h"

#include <array>

#include "base/text.h"
#include "base/varint.h"

namespace tidemark {

Framer::Framer(Compression compression, const std::string* avro_schema)
    : compression_(compression),
      avro_schema_(avro_schema),
      compressor_(avro_schema == nullptr ? MakeCompressor(compression) : nullptr) {}

std::string_view Framer::Frame(std::string_view records, size_t count, bool last, Bytes& scratch) {
  if (avro_schema_ != nullptr) {
    if (sync_marker_.empty()) WriteAvroHeader(scratch);
    if (count > 0) WriteAvroBlock(records, count, scratch);
  } else if (compressor_ != nullptr) {
    compressor_->Compress(records, last, scratch);
  } else {
    return records;
  }
  return scratch.view();
}

void Framer::WriteAvroHeader(Bytes& out) {
  sync_marker_ = ParseHex(RandomHex(32)).value_or("");
  out.Append("Obj\1");
  AppendZigZag(2, out);
  AppendSized("avro.codec", out);
  AppendSized(std::array{"null", "deflate", "zstandard"}.at(static_cast<size_t>(compression_)),
              out);
  AppendSized("avro.schema", out);
  AppendSized(*avro_schema_, out);
  AppendZigZag(0, out);
  out.Append(sync_marker_);
}

void Framer::WriteAvroBlock(std::string_view records, size_t count, Bytes& out) const {
  Bytes compressed;
  const auto compressor = MakeCompressor(compression_, GzipHeader::kOmitted);
  if (compressor != nullptr) compressor->Compress(records, true, compressed);
  AppendZigZag(static_cast<int64_t>(count), out);
  AppendSized(compressor != nullptr ? compressed.view() : records, out);
  out.Append(sync_marker_);
}

std::string FileExtension(Format format, Compression compression) {
  if (format == Format::kAvro) return ".avro";
  return std::string(format == Format::kCsv ? ".csv" : ".ndjson") +
         std::array{"", ".gz", ".zst"}.at(static_cast<size_t>(compression));
}

}  // namespace tidemark
