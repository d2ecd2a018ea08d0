#include "sink/storage/framer.h"

#include <algorithm>
#include <array>

#include "base/units.h"
#include "columnar/feed_file.h"
#include "columnar/parquet.h"
#include "sink/avro_container.h"

namespace tidemark {
namespace {

class LineFramer final : public Framer {
 public:
  explicit LineFramer(Compression compression) : compressor_(MakeCompressor(compression)) {}

  Result<std::string_view> Frame(std::string_view records, size_t /*count*/, bool last,
                                 Bytes& scratch) override {
    if (compressor_ == nullptr) return records;
    compressor_->Compress(records, last, scratch);
    return scratch.view();
  }

 private:
  const std::unique_ptr<Compressor> compressor_;
};

class AvroFramer final : public Framer {
 public:
  AvroFramer(Compression compression, const std::string& schema)
      : container_(compression), schema_(&schema) {}

  Result<std::string_view> Frame(std::string_view records, size_t count, bool /*last*/,
                                 Bytes& scratch) override {
    if (schema_ != nullptr) container_.WriteHeader(*std::exchange(schema_, nullptr), {}, scratch);
    container_.WriteBlock(records, count, scratch);
    return scratch.view();
  }

 private:
  const AvroContainer container_;
  const std::string* schema_;  // Null once the header is written.
};

class ParquetFramer final : public Framer {
 public:
  Status Open(const std::string& schema, columnar::ParquetWriter::Options options) {
    TM_ASSIGN(const auto parsed, columnar::FeedFileSchema::Parse(schema));
    options.metadata[columnar::FeedFileSchema::kMetadataName] = schema;
    const auto write = [this](std::string_view bytes) {
      output_.Append(bytes);
      return Status();
    };
    TM_ASSIGN(writer_, columnar::ParquetWriter::Open(parsed.fields, options, write));
    return {};
  }

  Result<std::string_view> Frame(std::string_view records, size_t count, bool last,
                                 Bytes& scratch) override {
    TM_TRY(writer_->Add(records, count));
    if (last) output_.Room(writer_->buffered_bytes());
    if (last) TM_TRY(writer_->Finish());
    scratch = std::exchange(output_, {});
    return scratch.view();
  }

 private:
  Bytes output_;
  std::unique_ptr<columnar::ParquetWriter> writer_;
};

size_t RowGroupBytes(const FileFormat& file) {
  return std::clamp(file.memory_limit_bytes / 8, kMiB, 64 * kMiB);
}

}  // namespace

std::string FileFormat::Extension() const {
  if (format == Format::kAvro) return ".avro";
  if (format == Format::kParquet) return ".parquet";
  return std::string(format == Format::kCsv ? ".csv" : ".ndjson") +
         std::array{"", ".gz", ".zst"}.at(static_cast<size_t>(compression));
}

size_t FileFormat::FramerBytes() const {
  return format == Format::kParquet ? RowGroupBytes(*this) : CompressorBytes(compression);
}

Result<std::unique_ptr<Framer>> FileFormat::MakeFramer(const std::string* schema) const {
  if (schema == nullptr) return std::make_unique<LineFramer>(compression);
  if (format != Format::kParquet) return std::make_unique<AvroFramer>(compression, *schema);
  auto framer = std::make_unique<ParquetFramer>();
  TM_TRY(framer->Open(*schema, {ParquetCodecOf(compression), RowGroupBytes(*this)}));
  return framer;
}

}  // namespace tidemark
