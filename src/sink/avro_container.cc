#include "sink/avro_container.h"

#include <array>

#include "base/text.h"
#include "base/varint.h"
#include "sink/compressor.h"

namespace tidemark {

AvroContainer::AvroContainer(Compression compression)
    : compression_(compression), sync_marker_(ParseHex(RandomHex(32)).value_or("")) {}

void AvroContainer::WriteHeader(std::string_view schema,
                                const std::map<std::string, std::string>& metadata,
                                Bytes& out) const {
  out.Append("Obj\1");
  AppendZigZag(2 + std::ssize(metadata), out);
  AppendSized("avro.codec", out);
  AppendSized(std::array{"null", "deflate", "zstandard"}.at(static_cast<size_t>(compression_)),
              out);
  AppendSized("avro.schema", out);
  AppendSized(schema, out);
  for (const auto& [name, value] : metadata) {
    AppendSized(name, out);
    AppendSized(value, out);
  }
  AppendZigZag(0, out);
  out.Append(sync_marker_);
}

void AvroContainer::WriteBlock(std::string_view records, size_t count, Bytes& out) const {
  if (count == 0) return;
  Bytes compressed;
  const auto compressor = MakeCompressor(compression_, GzipHeader::kOmitted);
  if (compressor != nullptr) compressor->Compress(records, true, compressed);
  AppendZigZag(static_cast<int64_t>(count), out);
  AppendSized(compressor != nullptr ? compressed.view() : records, out);
  out.Append(sync_marker_);
}

}  // namespace tidemark
