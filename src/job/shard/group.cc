#include "job/shard/group.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>
#include <vector>

namespace tidemark {
namespace {

class LocalShards final : public ShardGroup {
 public:
  Status Add(std::unique_ptr<StateStore> state, SourceDatabase& database, Budgets& budgets) {
    TM_ASSIGN(auto shard,
              Shard::Open(static_cast<uint32_t>(members_.size() + 1), *state, database, budgets));
    members_.push_back({std::move(state), std::move(shard)});
    return {};
  }

  Result<ShardView> ViewOf(uint32_t shard) override { return members_.at(shard - 1).shard->View(); }

  void Start(const ShardAssignment& assignment, const std::stop_token& stop) override {
    for (const Member& member : members_) {
      threads_.emplace_back(
          [&shard = *member.shard, assignment, stop] { shard.Run(assignment, stop); });
    }
  }
  void Join() override { threads_.clear(); }
  Status AwaitRest(const std::stop_token& /*stop*/) override { return {}; }

  Status Remove() override {
    for (const Member& member : members_) TM_TRY(member.state->Remove());
    return {};
  }

 private:
  struct Member {
    std::unique_ptr<StateStore> state;
    std::unique_ptr<Shard> shard;
  };

  std::vector<Member> members_;
  std::vector<std::jthread> threads_;
};

void AddActivity(const ShardView& shard, Activity& sum) {
  const Activity& own = shard.activity;
  sum.is_delivering |= own.is_delivering;
  sum.memory_bytes += own.memory_bytes;
  sum.disk_bytes += own.disk_bytes;
  sum.pace.flow += own.pace.flow;
  if (own.pace.stalled_at) sum.pace.stalled_at = own.pace.stalled_at;
  sum.pace.is_sending |= own.pace.is_sending;
  sum.pace.delivered_at = std::max(sum.pace.delivered_at, own.pace.delivered_at);
  sum.pace.dead_letter_at = std::max(sum.pace.dead_letter_at, own.pace.dead_letter_at);
  if (own.start_wait) sum.start_wait = own.start_wait->In(shard.label);
  if (own.trouble)
    sum.NoteTrouble(
        Trouble{own.trouble->error.In(shard.label), own.trouble->at, own.trouble->is_current});
  for (const Error& warning : own.table_warnings)
    sum.table_warnings.push_back(warning.In(shard.label));
  for (const TableTrouble& trouble : own.tables_in_trouble)
    sum.tables_in_trouble.push_back(
        {trouble.table, trouble.error.In(shard.label), trouble.blocking_pid});
  if (!own.scan) return;
  if (!sum.scan) sum.scan.emplace();
  *sum.scan += *own.scan;
  sum.scan->rows += own.scan->rows;
}

}  // namespace

Result<std::unique_ptr<ShardGroup>> MakeLocalShards(const std::string& path,
                                                    SourceDatabase& database, Budgets& budgets) {
  auto group = std::make_unique<LocalShards>();
  for (uint32_t shard = 1; shard < database.shards(); ++shard) {
    TM_TRY(group->Add(
        path.empty() ? MakeMemoryState() : MakeFileState(fmt::format("{}.{}", path, shard)),
        database, budgets));
  }
  return group;
}

void AddShards(JobView& view, ShardGroup& group, SourceDatabase& database) {
  if (view.record->shards > 1 && !view.record->released) {
    view.shards.push_back({view.record, view.activity, view.worker});
    view.activity = {.retention_warning = view.activity.retention_warning,
                     .wal_bytes = view.activity.wal_bytes,
                     .log_bytes = view.activity.log_bytes,
                     .log_oldest = view.activity.log_oldest,
                     .owner_trouble = view.activity.owner_trouble};
    for (uint32_t shard = 0; shard < view.record->shards; ++shard) {
      if (shard > 0) view.shards.push_back(group.ViewOf(shard).value_or(ShardView()));
      view.shards.back().label = shard < database.shards() ? database.Shard(shard).Label()
                                                           : fmt::format("shard {}", shard);
      AddActivity(view.shards.back(), view.activity);
    }
  }
  view.activity.NoteTrouble(view.activity.owner_trouble);
}

Status DropAtShards(SourceDatabase& database, const JobRecord& head, ShardGroup* group,
                    bool is_durable, bool is_leased, const std::stop_token& stop) {
  if (head.shards == 1) return DropAtSource(database, head, is_durable, is_leased, stop);
  if (head.released) return {};
  Status first;
  for (uint32_t shard = 0; shard < head.shards; ++shard) {
    const auto saved = shard == 0 ? nullptr : group->ViewOf(shard).value_or(ShardView()).record;
    JobRecord record = shard == 0 ? head
                                  : JobRecord{.feed_id = ShardId(head.feed_id, shard),
                                              .fixed_options = head.fixed_options};
    if (saved != nullptr && saved->feed_id == record.feed_id) record = *saved;
    // A formed shard has a hold even if its record is lost, and DropAtSource skips epoch 0.
    if (shard < head.formed) record.epoch = 1;
    const Status dropped = DropAtSource(database.Shard(shard), record, is_durable, is_leased, stop);
    if (!dropped && first) first = dropped.error().In(database.Shard(shard).Label());
  }
  return first;
}

}  // namespace tidemark
