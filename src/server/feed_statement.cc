#include "server/feed_statement.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/log.h"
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

Result<std::vector<int64_t>> AllToControl(Jobs& jobs, sql::ast::ControlJob::Action action) {
  using enum sql::ast::ControlJob::Action;
  TM_ASSIGN(const std::vector<JobView> all, jobs.List());
  std::vector<int64_t> ids;
  for (const JobView& job : all) {
    const JobState from = action == kPause ? JobState::kRunning : JobState::kPaused;
    if (job.spec != nullptr && job.record->is_controllable() &&
        (action == kCancel || job.record->state == from)) {
      ids.push_back(job.id);
    }
  }
  return ids;
}

// Pauses, resumes or cancels one job.
Status ControlOne(Jobs& jobs, const sql::ast::ControlJob& control, int64_t id, Client& client,
                  const std::stop_token& stop) {
  using enum sql::ast::ControlJob::Action;
  if (control.action == kResume) return jobs.Resume(id, stop);
  if (control.action == kPause) {
    TM_TRY(jobs.Pause(id, stop));
    if (!control.reason.empty())
      LogInfo("job {}: the reason for the pause: {}", id, Abbreviate(control.reason, 1000));
    return {};
  }
  TM_ASSIGN(const bool is_freed, jobs.Cancel(id, stop));
  if (!is_freed) {
    client.Notice(fmt::format("{} has stopped, and frees its source as soon as that answers",
                              control.ids.is_one ? "the job" : fmt::format("job {}", id)));
  }
  return {};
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
                                  const std::optional<std::vector<int64_t>>& ids, Client& client,
                                  const std::stop_token& stop) {
  using enum sql::ast::ControlJob::Action;
  Jobs& jobs = instance.jobs();
  if (control.action == kCutOver) {
    TM_ASSIGN(const CutoverOutcome outcome, instance.CutOver(ids->front(), stop));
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
    const int64_t id = ids->front();
    TM_ASSIGN(const AlterChangefeed alteration, ParseAlterChangefeed(control.alteration));
    for (const auto& [option, unsets] : alteration.settings) NoteIfClusterOnly(option, client);
    TM_ASSIGN(std::string description, jobs.Alter(id, alteration, stop));
    client.Committed();
    TM_TRY(client.BeginRows(*ColumnsOf(control)));
    TM_TRY(client.Row(sql::Values{sql::Value(id), sql::Value(std::move(description))}));
    return std::string("ALTER CHANGEFEED");
  }
  TM_ASSIGN(const std::vector<int64_t> chosen, ids ? *ids : AllToControl(jobs, control.action));
  for (size_t index = 0; chosen.size() > 1 && index < chosen.size(); ++index)
    TM_TRY(jobs.View(chosen[index]));
  for (size_t index = 0; index < chosen.size(); ++index) {
    const Status done = ControlOne(jobs, control, chosen[index], client, stop);
    if (!done && control.ids.is_one) return done.error();
    if (!done) return done.error().In(fmt::format("job {}, after {} others", chosen[index], index));
  }
  client.Committed();
  constexpr std::array kVerbs{"PAUSE", "RESUME", "CANCEL"};
  return fmt::format("{}{} JOBS {}", kVerbs.at(static_cast<size_t>(control.action)),
                     ids ? "" : " ALL CHANGEFEED", chosen.size());
}

Result<std::string> RunConnectionControl(Instance& instance,
                                         const sql::ast::ControlConnection& control, Client& client,
                                         const std::stop_token& stop) {
  using enum sql::ast::ControlConnection::Action;
  const auto reach = [&](const std::string& uri) { return instance.ReachSink(uri, stop); };
  TM_ASSIGN(const bool is_done, instance.connections().Apply(control, reach, stop));
  client.Committed();
  if (!is_done) {
    client.Notice(fmt::format("the external connection {} {}, so nothing is done", control.name,
                              control.action == kCreate ? "exists already" : "does not exist"));
  }
  if (is_done && control.action == kDrop) {
    for (const JobView& job : instance.jobs().ListCached().value_or(std::vector<JobView>())) {
      if (job.spec == nullptr || job.record->has_ended() ||
          !job.spec->statement.connections.contains(control.name)) {
        continue;
      }
      client.Notice(fmt::format("job {} uses it, and needs it again after a restart", job.id));
    }
  }
  constexpr std::array kVerbs{"CREATE", "ALTER", "DROP"};
  return fmt::format("{} EXTERNAL CONNECTION", kVerbs.at(static_cast<size_t>(control.action)));
}

}  // namespace tidemark::server
