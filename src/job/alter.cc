#include "job/alter.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "encode/encoder.h"
#include "job/alter_targets.h"
#include "job/outflow.h"
#include "job/references.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace {

Result<CreateChangefeed> WithSettings(CreateChangefeed statement,
                                      const AlterChangefeed& alteration) {
  for (const auto& [option, unsets] : alteration.settings) {
    if (!IsAlterable(option.name)) {
      return SqlError(sqlstate::kUnsupported, fmt::format("{} cannot be altered", option.name),
                      "create a new feed; to send a table's rows again, write RESCAN t");
    }
    const std::string& name = option.name;
    std::erase_if(statement.options, [&](const OptionSetting& old) { return old.name == name; });
    if (!unsets) statement.options.push_back(option);
  }
  if (alteration.sink_uri) statement.sink_uri = alteration.sink_uri;
  return statement;
}

// Some sinks place and compact a row's messages by the bytes of their key.
Status CheckKeysStay(const JobSpec& old, const JobSpec& next) {
  const std::string topics = next.sink.address().keyed_topics;
  const TableVersion sample{.topic = "table", .columns = {{.name = "id"}}, .key = {0}};
  if (topics.empty() || topics != old.sink.address().keyed_topics ||
      KeyFormOf(sample, old.options.encoder) == KeyFormOf(sample, next.options.encoder)) {
    return {};
  }
  return SqlError(sqlstate::kUnsupported,
                  "that would change the keys' bytes, so a delete would no longer meet its row",
                  "also SET sink to a URI with another topic_prefix, or create a new feed");
}

bool ChangesRules(const JobSpec& current, const JobSpec& next, const Restatement& restated) {
  return restated.has_query || !restated.targets.empty() ||
         current.options.source.rules != next.options.source.rules;
}

Result<Retargeting> RetargetingOf(const AlterChangefeed& alteration, JobSpec& spec,
                                  const JobRecord& record) {
  const bool changes_tables = !alteration.add.empty() || !alteration.drop.empty();
  if (changes_tables && !spec.statement.query.empty()) {
    return SqlError(sqlstate::kUnsupported, "a query's table cannot be changed",
                    "create a new feed");
  }
  if (spec.options.source.is_scan_only()) {
    return SqlError(
        sqlstate::kUnsupported,
        "a feed with initial_scan='only' reads one snapshot of fixed tables, by fixed rules",
        "create a new feed");
  }
  Retargeting change{.add = alteration.add};
  for (AddedTable& table : change.add) {
    table.scans |= spec.sink.takes_rows() && !table.is_stated;
  }
  if (spec.options.source.end_time && *spec.options.source.end_time <= Timestamp::Now() &&
      (!changes_tables || std::ranges::any_of(change.add, &AddedTable::scans))) {
    return SqlError(sqlstate::kUnsupported, "end_time has passed, so the feed can scan no more",
                    "create a new feed");
  }
  for (const TableName& name : alteration.drop) {
    const auto id = FindWatched(name, record.tables);
    if (id) {
      change.drop.insert(*id);
      continue;
    }
    const bool is_vacant = DropVacant(name, record.tables, spec.statement.targets);
    if (is_vacant) change.vacant.push_back(name);
    if (!ExcludeAhead(name, spec.statement.targets) && !is_vacant) return id.error();
  }
  const auto is_dropped = [&](const FeedTable& table) { return change.drop.contains(table.id); };
  if (changes_tables && change.add.empty() && !spec.statement.targets.has_pattern() &&
      std::ranges::all_of(record.tables, is_dropped)) {
    return SqlError(sqlstate::kBadParameterValue, "a feed cannot drop its last table",
                    "end it with CANCEL JOB");
  }
  return change;
}

// Applies the alteration to one shard's record, `next`, and to the targets of `spec`. Saves
// nothing. Sets `source` if the source had to change or check the tables.
Status AlterShard(const AlterChangefeed& alteration, const Restatement& restated,
                  const JobSpec& current, JobSpec& spec, JobRecord& next,
                  std::unique_ptr<Source>& source, JobContext& context,
                  const std::stop_token& stop) {
  std::optional<Retargeting> change;
  const bool changes_tables = !alteration.add.empty() || !alteration.drop.empty();
  if (const bool changes_rules = ChangesRules(current, spec, restated);
      changes_tables || changes_rules) {
    TM_ASSIGN(change, RetargetingOf(alteration, spec, next));
    change->changes_rules = changes_rules;
    change->restated = restated;
  } else if (spec.options.encoder.diff && !current.options.encoder.diff &&
             !spec.options.source.is_scan_only()) {
    change.emplace();  // The source checks the tables against the new options.
  }

  // Connect only to what the alteration concerns, so that a sink or a source that is down blocks no
  // other alteration.
  std::unique_ptr<Sink> sink;
  if (alteration.sink_uri) next.destination.clear();
  if (alteration.sink_uri || current.options.sink.NeedsCheckFor(spec.options.sink) ||
      spec.options.job.dead_letter != current.options.job.dead_letter ||
      (change && spec.options.job.keeps_checkpoints)) {
    TM_ASSIGN(sink, context.OpenSink(spec, next, stop));
  }
  if (change) {
    TM_ASSIGN(source, context.Connect(spec, next, true, stop));
    TM_ASSIGN(next.checkpoint, source->Retarget(next.checkpoint, *change, stop));
    TM_ASSIGN(auto tables, source->Prepare(next.checkpoint, stop));
    if (change->changes_rules) {
      TM_ASSIGN(const SourceSchema schema, source->Describe());
      TM_TRY(
          CheckMasksMatch(spec.options.source.rules, current.options.source.rules, schema.tables));
      TM_TRY(OpenEncoding(spec.options.encoder, {}, OutputsOf(schema.tables), stop));
    }
    if (changes_tables) Reselect(spec.statement.targets, next.tables, tables, *change);
    next.tables = std::move(tables);
  }
  return {};
}

}  // namespace

Result<uint32_t> FindWatched(const TableName& name, const std::vector<FeedTable>& tables) {
  std::vector<const FeedTable*> matches;
  std::vector<std::string> watched;
  for (const FeedTable& table : tables) {
    const auto& parts = table.name.parts;
    watched.push_back(table.name.ToString());
    if (std::equal(name.parts.rbegin(), name.parts.rend(), parts.rbegin()) &&
        (matches.empty() || matches.back()->id != table.id)) {
      matches.push_back(&table);
    }
  }
  if (matches.size() > 1) {
    std::erase_if(matches, [](const FeedTable* table) { return table->name.parts[1] != "public"; });
  }
  if (matches.size() == 1) return matches.front()->id;
  return SqlError(sqlstate::kUnknownTable,
                  fmt::format("{} does not name one of the feed's tables", name.ToString()),
                  "it watches " + Abbreviate(Join(watched, ", "), 500));
}

Result<JobSpec> ApplyAlteration(const AlterChangefeed& written, const JobSpec& current,
                                const Specify& specify, JobContext& context, ShardGroup* group,
                                const std::stop_token& stop) {
  TM_TRY(CheckVariablesStay(written, current.statement));
  TM_ASSIGN(CreateChangefeed statement, WithSettings(current.statement, written));
  TM_ASSIGN(const AlterChangefeed alteration,
            RestateFamilies(written, context.saved.record()->tables, statement.targets));
  TM_ASSIGN(const Restatement restated,
            RestateTargets(alteration, context.saved.record()->tables, statement));
  TM_ASSIGN(JobSpec spec, specify(std::move(statement)));
  if (spec.sink.traits().name != current.sink.traits().name) {
    return SqlError(sqlstate::kUnsupported, "a feed cannot change its kind of sink",
                    "create a new feed");
  }
  const TablePath sample{"database", "public", "table"};
  if (spec.options.source.topics.Of(sample) != current.options.source.topics.Of(sample)) {
    return SqlError(
        sqlstate::kUnsupported,
        "a feed cannot change to or from Debezium's topics, or gain or lose their prefix",
        "create a new feed");
  }
  TM_TRY(CheckKeysStay(current, spec));
  if (spec.options.encoder.schema_registry != current.options.encoder.schema_registry) {
    TM_TRY(OpenEncoding(spec.options.encoder, {}, {}, stop));
  }

  JobRecord next = *context.saved.record();
  std::vector<std::unique_ptr<Source>> sources(next.shards);
  std::vector<StagedShard> staged;
  for (uint32_t shard = 1; shard < next.shards; ++shard) {
    TM_ASSIGN(const ShardView view, group->ViewOf(shard));
    TM_ASSIGN(JobRecord record, ShardRecord(next, shard, view.record.get()));
    JobSpec own = spec.OnShard(shard);
    if (record.exists_at_source()) {
      const Status altered =
          AlterShard(alteration, restated, current, own, record, sources[shard], context, stop);
      if (!altered) return altered.error().In(context.database.Shard(shard).Label());
    }
    staged.push_back({std::move(record.tables), std::move(record.checkpoint)});
  }
  TM_TRY(AlterShard(alteration, restated, current, spec, next, sources.front(), context, stop));
  spec.CompleteMessages();
  next.staged = std::move(staged);
  ++next.alterations;
  next.targets.clear();
  TM_TRY(spec.Claim(next));
  TM_TRY(context.saved.Update([&](JobRecord& record) -> Status {
    if (record.has_ended()) return SqlError(sqlstate::kWrongState, "the job has been canceled");
    next.state = record.state;
    next.error = record.error;
    next.rescans = record.rescans;
    next.modified = Timestamp::Now();
    record = next;
    return {};
  }));
  for (const auto& source : sources) {
    if (source != nullptr) source->Narrow();
  }
  return spec;
}

}  // namespace tidemark
