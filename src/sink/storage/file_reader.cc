#include "sink/storage/file_reader.h"

#include <zlib.h>
#include <zstd.h>

#include <map>
#include <memory>
#include <utility>

#include "base/units.h"
#include "columnar/feed_file.h"
#include "encode/avro/reader.h"

namespace tidemark {
namespace {

constexpr size_t kInflateStepBytes = 256 * kKiB;
constexpr size_t kRecordBytesMax = 2048 * kMiB;

Error Damaged(std::string cause) {
  return {std::move(cause), "", Retry::kNever, ErrorKind::kUnfitRow};
}
Error Cut() { return Damaged("it is cut short, or damaged"); }

// Buffers a file's chunks, and reads only as many as the caller's requests need.
class Input {
 public:
  explicit Input(ReadChunk read) : read_(std::move(read)) {}

  std::string_view view() const { return std::string_view(buffer_).substr(taken_); }
  void Skip(size_t size) { taken_ += size; }

  // Returns false at the end of the input.
  Result<bool> ReadMore() {
    buffer_.erase(0, std::exchange(taken_, 0));
    if (buffer_.size() > kRecordBytesMax) return Damaged("a record is larger than 2GB");
    TM_ASSIGN(const std::string_view chunk, read_());
    buffer_ += chunk;
    return !chunk.empty();
  }

  // The result is valid until the next call.
  Result<std::string_view> Take(uint64_t size) {
    while (view().size() < size) {
      TM_ASSIGN(const bool has_more, ReadMore());
      if (!has_more) return Cut();
    }
    const std::string_view taken = view().substr(0, size);
    Skip(size);
    return taken;
  }

  Result<int64_t> TakeLong() {
    for (std::string bytes; bytes.size() < 10;) {
      TM_ASSIGN(const std::string_view byte, Take(1));
      std::string_view all = bytes += byte;
      if (const auto value = TakeAvroLong(all)) return *value;
    }
    return Cut();
  }

  Result<std::string> TakeSized() {
    TM_ASSIGN(const int64_t size, TakeLong());
    TM_ASSIGN(const std::string_view bytes, Take(size));
    return std::string(bytes);
  }

 private:
  const ReadChunk read_;
  std::string buffer_;
  size_t taken_ = 0;
};

enum class Codec : uint8_t { kGzip, kDeflate, kZstd };

// Decompresses one stream, which has to end exactly where its input ends.
class Decompressor {
 public:
  Decompressor(Codec codec, ReadChunk read)
      : read_(std::move(read)),
        zstd_(codec == Codec::kZstd ? ZSTD_createDCtx() : nullptr, ZSTD_freeDCtx) {
    if (zstd_ == nullptr) TM_CHECK(inflateInit2(&zlib_, codec == Codec::kGzip ? 31 : -15) == Z_OK);
  }
  Decompressor(const Decompressor&) = delete;
  ~Decompressor() { inflateEnd(&zlib_); }

  Result<std::string_view> Read() {
    while (true) {
      const size_t left = input_.size();
      TM_ASSIGN(const size_t size, has_ended_ ? Result<size_t>(0) : Step());
      if (size > 0) return std::string_view(output_.data(), size);
      if (input_.empty()) {
        TM_ASSIGN(input_, read_());
        if (input_.empty()) return has_ended_ ? Result<std::string_view>(input_) : Cut();
      } else if (input_.size() == left) {
        return Cut();
      }
    }
  }

 private:
  Result<size_t> Step() {
    if (zstd_ != nullptr) {
      ZSTD_inBuffer in{input_.data(), input_.size()};
      ZSTD_outBuffer out{output_.data(), output_.size()};
      const size_t code = ZSTD_decompressStream(zstd_.get(), &out, &in);
      if (ZSTD_isError(code) != 0) return Cut();
      has_ended_ = code == 0;
      input_.remove_prefix(in.pos);
      return out.pos;
    }
    zlib_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input_.data()));
    zlib_.avail_in = static_cast<uInt>(input_.size());
    zlib_.next_out = reinterpret_cast<Bytef*>(output_.data());
    zlib_.avail_out = static_cast<uInt>(output_.size());
    const int code = inflate(&zlib_, Z_NO_FLUSH);
    if (code != Z_OK && code != Z_STREAM_END && code != Z_BUF_ERROR) return Cut();
    has_ended_ = code == Z_STREAM_END;
    input_.remove_prefix(input_.size() - zlib_.avail_in);
    return output_.size() - zlib_.avail_out;
  }

  const ReadChunk read_;
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd_;
  z_stream zlib_{};
  std::string_view input_;
  std::string output_ = std::string(kInflateStepBytes, '\0');
  bool has_ended_ = false;
};

Status ReadLines(const ReadChunk& read, const OnValue& on_value) {
  Input input(read);
  for (size_t searched = 0;;) {
    const size_t end = input.view().find('\n', searched);
    searched = 0;
    if (end != std::string_view::npos) {
      TM_TRY(on_value(input.view().substr(0, end)));
      input.Skip(end + 1);
      continue;
    }
    searched = input.view().size();
    TM_ASSIGN(const bool has_more, input.ReadMore());
    if (!has_more) return searched == 0 ? Status() : Cut();
  }
}

Result<std::string> Decompress(Codec codec, std::string_view block) {
  Decompressor decompressor(codec, [&] { return std::exchange(block, {}); });
  Input input([&] { return decompressor.Read(); });
  for (bool has_more = true; has_more;) {
    TM_ASSIGN(has_more, input.ReadMore());
  }
  return std::string(input.view());
}

Result<std::map<std::string, std::string>> ReadAvroHeader(Input& input) {
  TM_ASSIGN(const std::string_view magic, input.Take(4));
  if (magic != "Obj\1") return Cut();
  std::map<std::string, std::string> header;
  while (true) {
    TM_ASSIGN(int64_t count, input.TakeLong());
    if (count == 0) return header;
    if (count < 0) TM_TRY(input.TakeLong());  // The block's size.
    for (; count != 0; count += count < 0 ? 1 : -1) {
      TM_ASSIGN(const std::string name, input.TakeSized());
      TM_ASSIGN(header[name], input.TakeSized());
    }
  }
}

Status ReadAvro(const ReadChunk& read, const OnValue& on_value) {
  constexpr size_t kMarkerBytes = 16;
  Input input(read);
  TM_ASSIGN(auto header, ReadAvroHeader(input));
  const auto schema = AvroSchema::Parse(header["avro.schema"]);
  if (!schema) return Damaged(schema.error().cause);
  const std::string& codec = header["avro.codec"];
  std::string marker;
  TM_ASSIGN(marker, input.Take(kMarkerBytes));
  for (Bytes json;;) {
    TM_ASSIGN(const bool has_more, input.view().empty() ? input.ReadMore() : true);
    if (!has_more) return {};
    TM_ASSIGN(int64_t count, input.TakeLong());
    TM_ASSIGN(std::string block, input.TakeSized());
    if (codec == "deflate" || codec == "zstandard") {
      TM_ASSIGN(block, Decompress(codec == "deflate" ? Codec::kDeflate : Codec::kZstd, block));
    }
    if (codec == "snappy" || codec == "bzip2" || codec == "xz")
      return Damaged("it is compressed with " + codec);
    std::string_view rest = block;
    if (count > std::ssize(block)) return Cut();
    for (; count > 0; --count) {
      json.Clear();
      if (const Status taken = schema->TakeAsJson(rest, json); !taken)
        return Damaged(taken.error().cause);
      TM_TRY(on_value(json.view()));
    }
    TM_ASSIGN(const std::string_view end, input.Take(kMarkerBytes));
    if (!rest.empty() || end != marker) return Cut();
  }
}

}  // namespace

Status ReadRecords(std::string_view name, const ReadChunk& read, const OnValue& on_value) {
  if (name.ends_with(".avro")) return ReadAvro(read, on_value);
  if (!name.ends_with(".gz") && !name.ends_with(".zst")) return ReadLines(read, on_value);
  Decompressor decompressor(name.ends_with(".gz") ? Codec::kGzip : Codec::kZstd, read);
  return ReadLines([&] { return decompressor.Read(); }, on_value);
}

Status ReadParquetRecords(uint64_t size, columnar::ParquetReader::ReadRange read,
                          const OnValue& on_value) {
  using columnar::FeedFileSchema;
  TM_ASSIGN(auto file, columnar::ParquetReader::Open(size, std::move(read)));
  TM_ASSIGN(const auto schema,
            FeedFileSchema::Parse(file.FindMetadata(FeedFileSchema::kMetadataName).value_or("")));
  TM_TRY(file.Select(schema.fields));
  for (int64_t row = 0; row < file.rows(); ++row) {
    TM_ASSIGN(const std::string_view record, file.Read(row));
    TM_TRY(on_value(schema.AsMessage(record)));
  }
  return {};
}

}  // namespace tidemark
