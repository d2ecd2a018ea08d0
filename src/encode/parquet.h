#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "columnar/feed_file.h"
#include "encode/encoder.h"

namespace tidemark {

// Gives equal schemas one address among a feed's encoders. For any number of threads.
class ParquetSchemas {
 public:
  // A schema and its two variants, as Message::schema has them.
  struct Shared {
    const std::string* plain = nullptr;
    std::string with_unavailable;
    std::string of_notice;
    std::atomic<bool> names_unavailable = false;  // Rows take `with_unavailable`.
  };

  Shared& For(columnar::FeedFileSchema schema);

 private:
  std::mutex mutex_;
  std::map<std::string, Shared> by_text_;
};

Status CheckParquetTable(const TableVersion& table);
// `schemas` must outlive the encoder.
std::unique_ptr<Encoder> MakeParquetEncoder(const EncoderOptions& options, ParquetSchemas& schemas);

}  // namespace tidemark
