// The wrapped, bare, row and key_only envelopes.

#include <fmt/format.h>

#include <algorithm>

#include "encode/formats.h"
#include "encode/json/plan.h"

namespace tidemark {
namespace {

// The member in which the bare and row envelopes keep everything that is not a column.
constexpr std::string_view kMetadataName = "__crdb__";

struct Plan : JsonPlan {
  Plan(const TableVersion& version, const EncoderOptions& options)
      : JsonPlan(version, options),
        metadata_rank(std::ranges::lower_bound(columns, kMetadataName, {}, &JsonMember::name) -
                      columns.begin()),
        has_metadata_column(version.FindColumn(kMetadataName).has_value()) {}

  size_t metadata_rank;  // How many columns sort before kMetadataName.
  bool has_metadata_column;
};

class JsonEncoder final : public Encoder {
 public:
  explicit JsonEncoder(EncoderOptions options) : Encoder(options), options_(std::move(options)) {}

  Status Encode(const Row& row, MessageBatch& batch) override {
    Plan& plan = plans_.For(row.table, options_);
    Bytes& out = batch.bytes;
    key_offset_ = out.size();
    WriteKey(row, plan, out);
    key_size_ = out.size() - key_offset_;

    if (options_.envelope == Envelope::kWrapped) {
      WriteWrapped(row, plan, out);
    } else if (options_.envelope == Envelope::kBare ||
               (options_.envelope == Envelope::kRow && row.operation != Operation::kDelete)) {
      TM_TRY(WriteBare(row, plan, out));
    }
    EndMessage(row, key_offset_, key_size_, batch);
    return {};
  }

  Result<std::string> EncodeResolved(Timestamp resolved, std::string_view /*topic*/) override {
    if (options_.envelope == Envelope::kWrapped) return ResolvedObject(resolved);
    return fmt::format(R"({{"{}":{}}})", kMetadataName, ResolvedObject(resolved));
  }

 private:
  static void WriteKey(const Row& row, Plan& plan, Bytes& out) {
    if (row.table->key.empty()) return;
    out.Append('[');
    for (const size_t& position : row.table->key) {
      if (&position != row.table->key.data()) out.Append(", ");
      plan.writers[position].Write(row.cells[position], out);
    }
    out.Append(']');
  }

  [[gnu::flatten]] void WriteWrapped(const Row& row, Plan& plan, Bytes& out) {
    ObjectWriter object(out);
    plan.WriteAfter(row, object.Label(R"("after": )"));
    if (HasBefore(plan.table, options_)) {
      const auto plan_of = [&](const TableVersion* old) -> Plan& {
        return plans_.For(old, options_);
      };
      JsonPlan::WriteBefore(row, plan_of, object.Label(R"("before": )"));
    }
    WriteMetadata(row, plan, object);
    object.Close();
  }

  Status WriteBare(const Row& row, Plan& plan, Bytes& out) {
    if (plan.has_metadata_column) {
      return Error{fmt::format("{} has a column named {}, which this envelope keeps for itself",
                               row.table->topic, kMetadataName),
                   "use envelope=wrapped"};
    }
    const std::span columns(plan.columns);
    ObjectWriter object(out);
    plan.WriteMembers(columns.first(plan.metadata_rank), row.cells, object);
    const bool is_delete = row.operation == Operation::kDelete;
    if (is_delete || options_.key_in_value || options_.topic_in_value || options_.updated ||
        options_.mvcc_timestamp || options_.shard_in_value || options_.has_each_change ||
        HasUnavailable(row.cells)) {
      ObjectWriter metadata(object.Label(R"("__crdb__": )"));
      if (is_delete) metadata.Label(R"("deleted": true)");
      WriteMetadata(row, plan, metadata);
      metadata.Close();
    }
    plan.WriteMembers(columns.subspan(plan.metadata_rank), row.cells, object);
    object.Close();
    return {};
  }

  void WriteMetadata(const Row& row, const Plan& plan, ObjectWriter& object) {
    if (options_.key_in_value)
      Repeat(key_offset_, key_size_,
             object.Label(key_size_ == 0 ? R"("key": null)" : R"("key": )"));
    if (options_.mvcc_timestamp) {
      object.Label(R"("mvcc_timestamp": )").Append(timestamp_.Quoted(row.written_at()));
    }
    if (HasSeq(plan.table, options_)) WriteInteger(row.place.seq, object.Label(R"("seq": )"));
    if (options_.shard_in_value) WriteInteger(options_.shard, object.Label(R"("shard": )"));
    if (options_.topic_in_value) object.Label(R"("topic": )").Append(plan.topic);
    if (HasUnavailable(row.cells)) WriteUnavailable(row, object.Label(R"("unavailable": )"));
    if (options_.updated) object.Label(R"("updated": )").Append(timestamp_.Quoted(row.timestamp));
  }

  const EncoderOptions options_;
  Plans<Plan> plans_;
  TimestampText timestamp_;
  // Where the key of the current message is in the batch's bytes.
  size_t key_offset_ = 0;
  size_t key_size_ = 0;
};

}  // namespace

std::unique_ptr<Encoder> MakeJsonEncoder(const EncoderOptions& options) {
  return std::make_unique<JsonEncoder>(options);
}

}  // namespace tidemark
