#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <memory>

#include "encode/encoder.h"

// The encoders that OpenEncoding chooses from, and what they share.
namespace tidemark {

class SchemaRegistry;

std::unique_ptr<Encoder> MakeEnrichedEncoder(const EncoderOptions& options,
                                             const FeedIdentity& identity);
std::unique_ptr<Encoder> MakeDebeziumEncoder(const EncoderOptions& options);
std::unique_ptr<Encoder> MakeCsvEncoder();
std::unique_ptr<Encoder> MakeAvroEncoder(const EncoderOptions& options,
                                         const FeedIdentity& identity, SchemaRegistry& registry,
                                         std::stop_token stop);

// Adds the members of the row's `column` to each message of `inner`, as headers.
std::unique_ptr<Encoder> WithHeaders(std::unique_ptr<Encoder> inner, std::string column);
Result<size_t> FindHeadersColumn(const TableVersion& table, const std::string& column);

// Everything about a table version that is the same for each of its rows, made at the first.
template <typename Plan>
class Plans {
 public:
  template <typename... Arguments>
  Plan& For(const TableVersion* table, const Arguments&... arguments) {
    std::unique_ptr<Plan>& plan = plans_[table];
    if (plan == nullptr) plan = std::make_unique<Plan>(*table, arguments...);
    return *plan;
  }

 private:
  absl::flat_hash_map<const TableVersion*, std::unique_ptr<Plan>> plans_;
};

// The rows of one transaction share a timestamp, so its text is kept.
class TimestampText {
 public:
  std::string_view Quoted(Timestamp timestamp) {
    if (timestamp != timestamp_ || text_.empty()) Set(timestamp);
    return text_;
  }
  std::string_view Plain(Timestamp timestamp) {
    const std::string_view quoted = Quoted(timestamp);
    return quoted.substr(1, quoted.size() - 2);
  }

 private:
  void Set(Timestamp timestamp);

  Timestamp timestamp_;
  std::string text_;
};

// A message whose key starts at `offset` and is `key_size` long, and whose value ends the batch.
inline Message& EndMessage(const Row& row, size_t offset, size_t key_size, MessageBatch& batch) {
  return batch.messages.emplace_back(
      Message{row.table, offset, key_size, batch.bytes.size() - offset - key_size});
}

// The same for a notice, whose value starts at `offset`.
inline Message& EndNotice(const Row& notice, size_t offset, MessageBatch& batch) {
  Message& message = EndMessage(notice, offset, 0, batch);
  message.is_notice = true;
  return message;
}

inline bool IsInValue(const Column& column, const EncoderOptions& options) {
  return !column.is_hidden && column.name != options.headers_column;
}

// The JSON envelopes write an integer's text as it is.
inline const Type& WrittenTypeOf(const Column& column) {
  static const Type verbatim{TypeKind::kInteger};
  return column.is_encoded ? verbatim : column.type;
}

// {"resolved":"..."}
std::string ResolvedObject(Timestamp resolved);

// For a value that its format has no form for.
Error UnfitValue(const Column& column, std::string_view text, std::string_view format);

}  // namespace tidemark
