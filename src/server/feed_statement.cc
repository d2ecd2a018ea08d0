#include "server/feed_statement.h"

#include <algorithm>

#include "base/text.h"
#include "sink/callback_sink.h"
#include "sql/option_table.h"

namespace tidemark::server {
namespace {

Status Stream(Instance& instance, const CreateChangefeed& feed, bool as_text, Client& client,
              const std::stop_token& stop) {
  std::stop_source ended;
  const std::stop_callback link(stop, [&ended] { ended.request_stop(); });
  TM_ASSIGN(const std::jthread watcher, client.WatchForExit(ended));

  sql::Values row(3);
  const auto take = [&](std::string_view topic, std::string_view key, std::string_view value) {
    for (auto field = row.begin(); const std::string_view text : {topic, key, value}) {
      if (text.empty()) *field = {};
      if (!text.empty()) field->SetText(text);
      ++field;
    }
    return client.Row(row);
  };
  const auto begin = [&]() -> Status {
    TM_TRY(client.BeginRows(ColumnsOf(feed, as_text)));
    return client.Flush();
  };
  const SinkChoice sink = CallbackSink({take, [&] { return client.Flush(); }});
  return instance.Stream(feed, sink, begin, ended.get_token()).status;
}

}  // namespace

store::ResultColumns ColumnsOf(const CreateChangefeed& feed, bool as_text) {
  if (feed.sink_uri) return {{"job_id", {sql::Scalar::kInt8}}};
  const sql::DataType message{as_text ? sql::Scalar::kText : sql::Scalar::kBytea};
  return {{"table", {sql::Scalar::kText}}, {"key", message}, {"value", message}};
}

bool IsEndlessStream(const CreateChangefeed& feed) {
  return !feed.sink_uri && std::ranges::none_of(feed.options, [](const OptionSetting& option) {
    return option.name == "end_time" || option.name == "initial_scan_only" ||
           (option.name == "initial_scan" && Lowercase(option.value.value_or("")) == "only");
  });
}

Status RunFeedStatement(Instance& instance, const CreateChangefeed& feed, bool as_text,
                        Client& client, const std::stop_token& stop) {
  for (const OptionSetting& option : feed.options) {
    if (std::ranges::count(ClusterOnlyOptions(), option.name) == 0) continue;
    client.Notice(option.name + " steers a CockroachDB cluster and has no effect here");
  }
  if (!feed.sink_uri) return Stream(instance, feed, as_text, client, stop);
  TM_ASSIGN(const int64_t id, instance.CreateJob(feed));
  client.Committed();
  const sql::Value value(id);
  TM_TRY(client.BeginRows(ColumnsOf(feed)));
  return client.Row({&value, 1});
}

}  // namespace tidemark::server
