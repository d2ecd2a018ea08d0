#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "encode/avro/registry.h"
#include "encode/debezium/columns.h"
#include "encode/debezium/event.h"
#include "encode/debezium/stencil.h"
#include "encode/parquet.h"
#include "encode/routes.h"

namespace tidemark {

// What the encoders of one feed share. The shared state must outlive the encoders.
struct SharedEncoding {
  std::shared_ptr<SchemaRegistry> registry;
  Routes routes;
  ParquetSchemas parquet;
};

// What Debezium's three envelopes have in common: keys, converters, topics for partitions, and the
// transaction topic.
class DebeziumEncoder : public Encoder {
 public:
  DebeziumEncoder(EncoderOptions options, SharedEncoding& shared, std::stop_token stop)
      : options_(std::move(options)), shared_(shared), stop_(std::move(stop)) {}

  Status Encode(const Row& row, MessageBatch& batch) final;
  // The default sends nothing.
  Status EncodeNotice(const Row& notice, MessageBatch& batch) override;
  Result<std::string> EncodeResolved(Timestamp resolved, std::string_view topic) final;

 protected:
  // What a converter puts around each key or value of one schema.
  struct Framing {
    bool is_avro = false;
    std::string start;
    std::string_view end;
    const std::string* schema = nullptr;  // See Message::schema.

    ConnectWriter Open(Bytes& out) const {
      out.Append(start);
      return {is_avro, out};
    }
  };

  struct Plan {
    Plan(const TableVersion& version, const TableVersion& routed, const EncoderOptions& options,
         std::span<const size_t> optional)
        : table(routed),
          topic(WholeTopicOf(routed, options)),
          columns(version, options, optional) {}

    const TableVersion& table;  // The version that the plan's messages name.
    std::string topic;
    DebeziumColumns columns;
    std::optional<Framing> key;  // `key` and `value` are made for the first message.
    std::optional<Framing> value;
    EventStencil stencil;
    // The plans for rows with nulls in required columns, by the positions of those columns.
    std::map<std::vector<size_t>, std::unique_ptr<Plan>> loosened;
  };

  virtual Status EncodeRow(const Row& row, Plan& plan, MessageBatch& batch) = 0;

  // Returns the row's plan, and calls DebeziumEvent::Begin for the row.
  Plan& PlanFor(const Row& row, MessageBatch& batch);
  // For Avro, this registers the schema under `subject`.
  Result<Framing> Frame(Converter converter, const ConnectSchema& schema,
                        const std::string& subject);
  // Returns the copy of `table` for `topic`, and announces the topic to the sink in `batch`.
  const TableVersion& Route(const TableVersion& table, const std::string& topic,
                            const TablePath& path, MessageBatch& batch);

  // Appends the row's key, and returns its size.
  Result<size_t> WriteKey(const Row& row, Plan& plan, Bytes& out);
  // The row's old cells in its present columns. If the old cells are not known, the result is the
  // key for a delete, and otherwise empty.
  std::span<const Cell> OldCellsOf(const Row& row);
  // Adds the message that ends the batch's bytes, with the headers of a key's update.
  Status AddMessage(const Row& row, Plan& plan, size_t offset, size_t key_size,
                    MessageBatch& batch);
  // Adds a message with the last message's key, and no value.
  Status AddTombstone(const Row& row, Plan& plan, MessageBatch& batch);

  const EncoderOptions& options() const { return options_; }
  DebeziumEvent& event() { return event_; }

 private:
  using PlanKey = std::pair<const TableVersion*, const TablePath*>;

  Status FrameKey(const TableVersion& table, Plan& plan);
  Status EncodeMark(const Row& mark, Plan& plan, MessageBatch& batch);

  const EncoderOptions options_;
  SharedEncoding& shared_;
  const std::stop_token stop_;
  DebeziumEvent event_{options_};
  absl::flat_hash_map<PlanKey, std::unique_ptr<Plan>> plans_;
  PlanKey last_key_;
  std::unique_ptr<Plan>* last_plan_ = nullptr;
  std::vector<size_t> missing_;
  std::vector<Cell> cells_;
  Bytes header_;
};

std::unique_ptr<Encoder> MakeEnvelopeEncoder(const EncoderOptions& options, SharedEncoding& shared,
                                             std::stop_token stop);
std::unique_ptr<Encoder> MakeFlatEncoder(const EncoderOptions& options, SharedEncoding& shared,
                                         std::stop_token stop);
std::unique_ptr<Encoder> MakeOutboxEncoder(const EncoderOptions& options, SharedEncoding& shared,
                                           std::stop_token stop);

// Refuses a table that lacks one of the outbox's columns.
Status CheckOutboxTable(const TableVersion& table, const OutboxConfig& config);
// See KeyFormOf.
std::string DebeziumKeyForm(const TableVersion& table, const EncoderOptions& options);

}  // namespace tidemark
