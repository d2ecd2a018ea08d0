#include "server/feed_statement.h"

#include <algorithm>

#include "base/text.h"
#include "sink/registry.h"
#include "spec/option_table.h"

namespace tidemark::server {
namespace {

void NoteIfClusterOnly(const OptionSetting& option, Client& client) {
  if (std::ranges::count(ClusterOnlyOptions(), option.name) == 0) return;
  client.Notice(option.name + " steers a CockroachDB cluster and has no effect here");
}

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
  const SinkChoice sink = ChooseReader({take, [&] { return client.Flush(); }});
  return instance.Stream(feed, sink, begin, ended.get_token()).status;
}

}  // namespace

store::ResultColumns ColumnsOf(const CreateChangefeed& feed, bool as_text) {
  if (feed.sink_uri) return {{"job_id", {sql::Scalar::kInt8}}};
  const bool is_binary = std::ranges::any_of(feed.options, [](const OptionSetting& option) {
    return option.name == "format" && Lowercase(option.value.value_or("")) == "avro";
  });
  const sql::DataType message{as_text && !is_binary ? sql::Scalar::kText : sql::Scalar::kBytea};
  return {{"table", {sql::Scalar::kText}}, {"key", message}, {"value", message}};
}

std::optional<store::ResultColumns> ColumnsOf(const sql::ast::ControlJob& control) {
  if (control.action != sql::ast::ControlJob::Action::kAlter) return std::nullopt;
  return {{{"job_id", {sql::Scalar::kInt8}}, {"job_description", {sql::Scalar::kText}}}};
}

bool IsEndlessStream(const CreateChangefeed& feed) {
  return !feed.sink_uri && std::ranges::none_of(feed.options, [](const OptionSetting& option) {
    return option.name == "end_time" || option.name == "initial_scan_only" ||
           (option.name == "initial_scan" && Lowercase(option.value.value_or("")) == "only");
  });
}

Status RunFeedStatement(Instance& instance, const CreateChangefeed& feed, bool as_text,
                        Client& client, const std::stop_token& stop) {
  for (const OptionSetting& option : feed.options) NoteIfClusterOnly(option, client);
  if (!feed.sink_uri) return Stream(instance, feed, as_text, client, stop);
  TM_ASSIGN(const int64_t id, instance.jobs().Create(feed, stop));
  client.Committed();
  const sql::Value value(id);
  TM_TRY(client.BeginRows(ColumnsOf(feed)));
  return client.Row({&value, 1});
}

Result<std::string> RunJobControl(Instance& instance, const sql::ast::ControlJob& control,
                                  int64_t id, Client& client, const std::stop_token& stop) {
  using enum sql::ast::ControlJob::Action;
  Jobs& jobs = instance.jobs();
  if (control.action == kCutOver) {
    TM_ASSIGN(const CutoverOutcome outcome, instance.CutOver(id, stop));
    for (const std::string& obstacle : outcome.obstacles) client.Notice(obstacle);
    if (!outcome.obstacles.empty()) {
      return Error{"the job goes on, since " + outcome.obstacles.front(),
                   "mend what the notices name, and try again"};
    }
    client.Committed();
    for (const std::string& name : outcome.uncopied) client.Notice("not copied: " + name);
    return std::string("CUTOVER JOBS 1");
  }
  if (control.action == kAlter) {
    TM_ASSIGN(const AlterChangefeed alteration, ParseAlterChangefeed(control.alteration));
    for (const auto& [option, unsets] : alteration.settings) NoteIfClusterOnly(option, client);
    TM_ASSIGN(std::string description, jobs.Alter(id, alteration, stop));
    client.Committed();
    TM_TRY(client.BeginRows(*ColumnsOf(control)));
    TM_TRY(client.Row(sql::Values{sql::Value(id), sql::Value(std::move(description))}));
    return std::string("ALTER CHANGEFEED");
  }
  if (control.action == kCancel) {
    TM_ASSIGN(const bool is_freed, jobs.Cancel(id, stop));
    client.Committed();
    if (!is_freed)
      client.Notice("the job has stopped, and frees its source as soon as that answers");
    return std::string("CANCEL JOBS 1");
  }
  TM_TRY(control.action == kPause ? jobs.Pause(id, stop) : jobs.Resume(id, stop));
  client.Committed();
  return std::string(control.action == kPause ? "PAUSE JOBS 1" : "RESUME JOBS 1");
}

}  // namespace tidemark::server
