#include <fmt/format.h>

#include <array>
#include <set>

#include "base/text.h"
#include "pg/copy_text.h"
#include "sink/partition.h"
#include "sink/sql/sql_sinks.h"
#include "sink/sql/target.h"

namespace tidemark {
namespace {

constexpr int kPartitions = 3;

constexpr const char* kCreate = R"(
    CREATE TABLE IF NOT EXISTS sqlsink (
      topic text, partition int, message_id bigint, key bytea, value bytea, resolved bytea,
      PRIMARY KEY (topic, partition, message_id)))";

// Appends a tab and a bytea field for COPY. Empty bytes are written as null.
void AppendBytea(std::string_view bytes, Bytes& out) {
  out.Append(bytes.empty() ? "\t\\N" : "\t\\\\x");
  char* to = out.Room(2 * bytes.size());
  for (const char c : bytes) {
    *to++ = "0123456789abcdef"[(c >> 4) & 0xF];
    *to++ = "0123456789abcdef"[c & 0xF];
  }
  out.Advance(2 * bytes.size());
}

// Appends messages to the table sqlsink. Each batch is one COPY, and so one transaction.
class LogSink final : public Sink {
 public:
  LogSink(pg::Connection connection, std::string name, const SinkContext& context)
      : connection_(std::move(connection)), name_(std::move(name)), context_(context) {}

  std::string Destination() const override { return "sqlsink in " + name_; }

  Status Start(const SinkRun& run, const std::stop_token& stop) override {
    connection_.set_stop(stop);
    topics_ = {run.topics.begin(), run.topics.end()};
    return Prepare(run).map_error(target::AtTarget);
  }

  Status Emit(MessageBatch batch, const std::stop_token& stop) override {
    connection_.set_stop(stop);
    const auto write = [&](std::span<const Message> messages) -> Status {
      std::set<std::string> topics;
      for (const Message& message : messages) {
        if (context_.options.is_sharded) topics.insert(message.table->topic);
      }
      TM_ASSIGN(Bytes lines, NewLines(topics));
      for (const Message& message : messages) {
        const std::string_view key = batch.Key(message);
        const int first = message.is_notice ? 0 : PartitionOf(key, kPartitions);
        const int past = message.is_notice ? kPartitions : first + 1;
        for (int partition = first; partition < past; ++partition) {
          AppendLine(message.table->topic, partition, {key, batch.Value(message), {}}, lines);
        }
      }
      return Copy(lines);
    };
    const auto refuse = [&](const Message& message, Error reason) -> Status {
      if (message.is_notice) return reason.In("a truncate or a drop of " + message.table->topic);
      const size_t bytes = message.key_size + message.value_size;
      reason.remedy = "make sqlsink take it";
      const std::string what = fmt::format("the message for key {} of {} has {} bytes",
                                           KeyLabel(batch.Key(message), batch.PackedRow(message)),
                                           message.table->topic, bytes);
      return context_.Refuse({batch.PackedRow(message), bytes, reason.In(what)}, stop);
    };
    for (const auto& [table, joins] : batch.topic_changes) {
      if (!joins) {
        topics_.erase(table->topic);
      } else if (topics_.insert(table->topic).second) {
        TM_TRY(ReadLastIdOf(table->topic).map_error(target::AtTarget));
      }
    }
    if (batch.messages.empty()) return {};
    return target::WriteOrRefuse(std::span<const Message>(batch.messages), write, refuse);
  }

  Status Flush(const std::stop_token& /*stop*/) override { return {}; }

  Status EmitResolved(Timestamp /*resolved*/, const ResolvedMessage& message_for,
                      const std::stop_token& stop) override {
    connection_.set_stop(stop);
    TM_ASSIGN(Bytes lines, NewLines(topics_));
    for (const std::string& topic : topics_) {
      TM_ASSIGN(const std::string message, message_for(topic));
      for (int partition = 0; partition < kPartitions; ++partition) {
        AppendLine(topic, partition, {"", "", message}, lines);
      }
    }
    return Copy(lines);
  }

 private:
  Status Prepare(const SinkRun& run) {
    TM_TRY(target::CheckNotWatched(connection_, run.source, {"sqlsink"}));
    if (context_.options.is_leased) TM_TRY(target::TakeOver(connection_, "sqlsink " + run.feed_id));
    // Try the table before creating it, since CREATE needs a privilege that writing does not.
    if (const Status read = ReadLastId(); connection_.sqlstate() != "42P01") return read;
    const Status created = connection_.Execute(kCreate);
    return ReadLastId() ? Status() : created;  // Another feed may have created the table first.
  }

  Status ReadLastId() {
    for (const std::string& topic : topics_) TM_TRY(ReadLastIdOf(topic));
    // Query even without topics, so that a missing table is noticed.
    return topics_.empty() ? ReadLastIdOf("") : Status();
  }

  Status ReadLastIdOf(const std::string& topic) {
    for (int partition = 0; partition < kPartitions; ++partition) {
      TM_ASSIGN(const pg::Rows last,
                connection_.Query(
                    "SELECT max(message_id) FROM sqlsink WHERE topic = $1 AND partition = $2",
                    {topic, std::to_string(partition)}));
      last_id_ = std::max(last_id_, last.Int(0, 0));
    }
    return {};
  }

  // Ids follow the clock, so that feeds which share a topic seldom take the same one.
  Result<Bytes> NewLines(const std::set<std::string>& topics) {
    if (context_.options.is_sharded) TM_TRY(TakeTurn(topics).map_error(target::AtTarget));
    last_id_ = std::max(last_id_, Timestamp::Now().wall_nanos);
    return Bytes();
  }

  // Begins a transaction under a lock that makes the shards commit one by one, so that a reader who
  // goes by ids misses no row.
  Status TakeTurn(const std::set<std::string>& topics) {
    std::vector<std::string> quoted;
    quoted.reserve(topics.size());
    for (const std::string& topic : topics) quoted.push_back(pg::QuoteText(topic));
    TM_ASSIGN(const pg::Rows last,
              connection_.Query(fmt::format(R"(
        BEGIN; SELECT pg_advisory_xact_lock(hashtext('sqlsink'));
        SELECT max((SELECT max(message_id) FROM sqlsink WHERE topic = t AND partition = p))
        FROM unnest(ARRAY[{}]::text[]) t, generate_series(0, {}) p)",
                                            Join(quoted, ", "), kPartitions - 1)));
    last_id_ = std::max(last_id_, last.Int(0, 0));
    return {};
  }

  void AppendLine(const std::string& topic, int partition,
                  const std::array<std::string_view, 3>& key_value_resolved, Bytes& out) {
    pg::AppendCopyText(topic, out);
    out.Append('\t');
    out.Append(static_cast<char>('0' + partition));
    out.Append('\t');
    const fmt::format_int id(++last_id_);
    out.Append({id.data(), id.size()});
    for (const std::string_view bytes : key_value_resolved) AppendBytea(bytes, out);
    out.Append('\n');
  }

  Status Copy(const Bytes& lines) {
    Reservation memory(*context_.spill.memory);
    memory.Resize(lines.size());
    Status copied = connection_.Execute(
        "COPY sqlsink (topic, partition, message_id, key, value, resolved) FROM STDIN");
    if (copied) copied = connection_.PutCopy(lines.view());
    if (copied) copied = connection_.EndCopy();
    if (copied) return EndTurn();
    Error error = target::AtTarget(copied.error());
    if (connection_.sqlstate() == "23505") {
      error.retry = Retry::kWithBackoff;
    } else if (target::IsRowError(connection_)) {
      error.kind = ErrorKind::kUnfitRow;
      TM_TRY(EndTurn());
    }
    return error;
  }

  // Ends the transaction that TakeTurn began. After an error, COMMIT rolls back.
  Status EndTurn() {
    if (!context_.options.is_sharded) return {};
    return connection_.Execute("COMMIT").map_error(target::AtTarget);
  }

  pg::Connection connection_;
  const std::string name_;
  const SinkContext context_;
  std::set<std::string> topics_;
  int64_t last_id_ = 0;
};

}  // namespace

Result<std::unique_ptr<Sink>> OpenLogSink(const Uri& uri, const SinkContext& context,
                                          const std::stop_token& stop) {
  for (const std::string name : {"existing_rows", "schema"}) {
    if (uri.Find(name)) return Error{name + " is for a mirror", "remove it"};
  }
  TM_ASSIGN(pg::Connection connection, target::Connect(uri, stop));
  if (context.options.is_sharded && connection.is_tidemark()) {
    return Error{"a Tidemark server cannot order the messages of several shards",
                 "send them to PostgreSQL, or to another kind of sink"};
  }
  return std::make_unique<LogSink>(std::move(connection),
                                   uri.authority.substr(uri.authority.rfind('@') + 1) + uri.path,
                                   context);
}

}  // namespace tidemark
