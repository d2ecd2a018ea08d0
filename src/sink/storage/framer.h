#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "sink/compressor.h"
#include "spec/encoder_options.h"

namespace tidemark {

// Turns runs of records into the bytes of one file: lines, or an Avro container. For one thread.
class Framer {
 public:
  // Writes lines if `avro_schema` is null. A schema must outlive the framer.
  Framer(Compression compression, const std::string* avro_schema);

  // The result points into `records` or `scratch`. The `last` call ends the file.
  std::string_view Frame(std::string_view records, size_t count, bool last, Bytes& scratch);

 private:
  void WriteAvroHeader(Bytes& out);
  void WriteAvroBlock(std::string_view records, size_t count, Bytes& out) const;

  Compression compression_;
  const std::string* avro_schema_;
  std::string sync_marker_;  // Empty until the header is written.
  std::unique_ptr<Compressor> compressor_;
};

// Returns an extension such as ".ndjson.gz".
std::string FileExtension(Format format, Compression compression);

}  // namespace tidemark
