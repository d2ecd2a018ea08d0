#include "job/shard/admission.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/log.h"
#include "base/text.h"
#include "job/shard/shard.h"

namespace tidemark {
namespace {

// The facts about one table that a consumer could see, by subject: "the key" may be "(id)".
using Facts = std::map<std::string, std::string>;

std::map<std::string, Facts> FactsByTable(const SourceSchema& schema, const Options& options) {
  std::map<std::string, Facts> tables;
  for (const TableVersion& table : schema.tables) {
    Facts& facts = tables[TableName{{table.path.schema, table.path.name}}.ToString()];
    std::vector<std::string> names;
    for (const Column& column : table.columns) {
      facts["the column " + column.name] = column.type.name;
      names.push_back(column.name);
    }
    std::vector<std::string> key;
    key.reserve(table.key.size());
    for (const size_t position : table.key) key.push_back(names[position]);
    facts["the key"] = "(" + Join(key, ", ") + ")";
    if (options.encoder.format == Format::kCsv)
      facts["the order of columns"] = "(" + Join(names, ", ") + ")";
  }
  return tables;
}

Status CheckNew(const JobSpec& spec, JobContext& context, uint32_t shard,
                const std::stop_token& stop) {
  JobRecord record{.feed_id = ShardId(context.saved.record()->feed_id, shard)};
  TM_ASSIGN(const auto source, context.Connect(spec.OnShard(shard), record, false, stop));
  TM_TRY(source->Prepare({}, stop));
  return {};
}

// Checks that an existing shard is still the same database, so that a new shard that is listed
// before it is not taken for it.
Status CheckInPlace(const JobSpec& spec, JobContext& context, ShardGroup& group, uint32_t shard,
                    const std::stop_token& stop) {
  TM_ASSIGN(const ShardView view,
            shard == 0 ? ShardView{context.saved.record()} : group.ViewOf(shard));
  if (view.record == nullptr) return {};
  JobRecord record = *view.record;
  TM_TRY(context.Connect(spec.OnShard(shard), record, false, stop));
  return {};
}

// Returns a time that is at or after every resolved timestamp that has been sent.
Result<Timestamp> ResolvedBound(const JobSpec& spec, JobContext& context,
                                const std::stop_token& stop) {
  JobRecord record = *context.saved.record();
  // A sink that keeps checkpoints may have resolved further than the record says.
  if (record.exists_at_source() && spec.options.job.keeps_checkpoints)
    TM_TRY(context.OpenSink(spec, record, stop));
  return std::max(record.checkpoint.frontier, Timestamp::Now());
}

}  // namespace

std::vector<Error> FindMismatches(const std::vector<DescribedShard>& shards,
                                  const Options& options) {
  const DescribedShard& first = shards.front();
  const DescribedShard& last = shards.back();
  for (const DescribedShard& other : shards) {
    if (&other == &last || other.schema.instance != last.schema.instance) continue;
    return {{fmt::format("{} and {} are the same database", other.label, last.label),
             "name each shard once"}};
  }
  const char* remedy =
      "give all shards the same tables first; later migrations may reach them one by one";
  auto wanted = FactsByTable(first.schema, options);
  auto found = FactsByTable(last.schema, options);
  auto either = wanted;
  either.insert(found.begin(), found.end());
  std::vector<Error> mismatches;
  for (auto& [table, subjects] : either) {
    if (!wanted.contains(table) || !found.contains(table)) {
      const bool has_it = found.contains(table);
      mismatches.push_back(
          {fmt::format("{} has the table {}, and {} does not", (has_it ? last : first).label, table,
                       (has_it ? first : last).label),
           remedy});
      continue;
    }
    subjects.insert(found[table].begin(), found[table].end());
    for (const auto& [subject, unused] : subjects) {
      const std::string& here = wanted[table].try_emplace(subject, "missing").first->second;
      const std::string& there = found[table].try_emplace(subject, "missing").first->second;
      if (here == there) continue;
      mismatches.push_back({fmt::format("{} of {} is {} on {}, and {} on {}", subject, table, here,
                                        first.label, there, last.label),
                            remedy});
    }
  }
  return mismatches;
}

Status AdmitShards(const JobSpec& spec, JobContext& context, ShardGroup& group,
                   const std::stop_token& stop) {
  const auto head = context.saved.record();
  const uint32_t count = context.database.shards();
  if (head->shards == count) return {};
  const uint32_t first_new = head->exists_at_source() ? head->shards : 0;
  std::vector<DescribedShard> described;
  for (uint32_t shard = 0; shard < count; ++shard) {
    SourceDatabase& database = context.database.Shard(shard);
    const Status fit = shard < first_new ? CheckInPlace(spec, context, group, shard, stop)
                                         : CheckNew(spec, context, shard, stop);
    auto schema =
        fit ? database.DescribeTables(
                  {.options = spec.options.source, .targets = spec.statement.targets}, stop)
            : fit.error();
    // An existing shard may be down, as long as another is left to compare the new shards with.
    const bool can_be_spared = shard < first_new && (shard + 1 < first_new || !described.empty());
    if (!schema && can_be_spared && schema.error().retry == Retry::kWithBackoff) continue;
    if (!schema) return schema.error().In(database.Label());
    described.push_back({database.Label(), *std::move(schema)});
    if (shard < first_new) continue;
    const std::vector<Error> mismatches = FindMismatches(described, spec.options);
    if (!mismatches.empty()) return mismatches.front();
    // There may be many tables, and only the first shard's are compared again.
    if (described.size() > 1) described.back().schema.tables = {};
  }
  TM_ASSIGN(const Timestamp resolved, ResolvedBound(spec, context, stop));
  TM_TRY(context.saved.Update([&](JobRecord& record) {
    if (record.exists_at_source()) {
      if (record.shards == 1) record.formed = 1;
      record.not_before = resolved;
    }
    record.shards = count;
    return Status();
  }));
  for (uint32_t shard = first_new; first_new > 0 && shard < count; ++shard) {
    LogInfo("{} joins the feed", context.database.Shard(shard).Label());
  }
  return {};
}

}  // namespace tidemark
