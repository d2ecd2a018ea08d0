#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>

#include "encode/encoder.h"

// The encoders that OpenEncoding chooses from, and what they share.
namespace tidemark {

class SchemaRegistry;

// The parts of a message whose schemas an Avro encoder registers. Any other part must not be used.
enum class AvroParts : uint8_t { kBoth, kKeys, kValues };

std::unique_ptr<Encoder> MakeEnrichedEncoder(const EncoderOptions& options,
                                             const FeedIdentity& identity);
std::unique_ptr<Encoder> MakeCsvEncoder();
std::unique_ptr<Encoder> MakeAvroEncoder(const EncoderOptions& options,
                                         const FeedIdentity& identity, SchemaRegistry& registry,
                                         std::stop_token stop, AvroParts parts);
Result<std::string> AvroResolvedMessage(Timestamp resolved, std::string_view topic,
                                        const EncoderOptions& options, SchemaRegistry& registry,
                                        const std::stop_token& stop);

// Gives each message of `values` the key that `keys` makes of the row's `column`.
std::unique_ptr<Encoder> WithKeysOf(std::unique_ptr<Encoder> values, std::unique_ptr<Encoder> keys,
                                    std::string column);
Result<TableVersion> WithKeyColumn(TableVersion table, const std::string& column);

// Adds the members of the row's `column` to each message of `inner`, as headers.
std::unique_ptr<Encoder> WithHeaders(std::unique_ptr<Encoder> inner, std::string column);
Result<size_t> FindHeadersColumn(const TableVersion& table, const std::string& column);

// Caches a Plan for each table version. A plan holds what is the same for each of the version's
// rows, and is made at the first row. For one thread. The versions must outlive the cache.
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

// Formats timestamps, and keeps the last text, since the rows of one transaction share a timestamp.
// A result is valid until the next call.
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

// Adds a message to `batch`. Its key starts at `offset` and is `key_size` long, and its value is
// the rest of the batch's bytes.
inline Message& EndMessage(const Row& row, size_t offset, size_t key_size, MessageBatch& batch) {
  return batch.messages.emplace_back(
      Message{row.table, offset, key_size, batch.bytes.size() - offset - key_size});
}

// Adds a notice to `batch`. Its value is the batch's bytes from `offset` on.
inline Message& EndNotice(const Row& notice, size_t offset, MessageBatch& batch) {
  Message& message = EndMessage(notice, offset, 0, batch);
  message.is_notice = true;
  return message;
}

// A row without a key is known only by its values, and by its place among the changes.
inline bool HasBefore(const TableVersion& table, const EncoderOptions& options) {
  return options.sends_before() || (table.key.empty() && options.has_room_for_before());
}
inline bool HasSeq(const TableVersion& table, const EncoderOptions& options) {
  return options.has_each_change || (table.key.empty() && options.updated);
}

inline bool IsInValue(const Column& column, const EncoderOptions& options) {
  return !column.is_hidden && column.name != options.headers_column;
}

// Returns the type to write a column as. Cells that are JSON already count as integers, because the
// JSON envelopes write an integer's text unchanged.
inline const Type& WrittenTypeOf(const Column& column) {
  static const Type verbatim{TypeKind::kInteger};
  return column.is_encoded ? verbatim : column.type;
}

// {"resolved":"..."}
std::string ResolvedObject(Timestamp resolved);

// Returns the error for a value that `format` cannot represent.
Error UnfitValue(const Column& column, std::string_view text, std::string_view format);

}  // namespace tidemark
