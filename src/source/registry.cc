#include "source/registry.h"

#include <algorithm>
#include <array>

#include "source/poller/store_database.h"
#include "source/postgres/postgres_database.h"

// A row that leaves out a trait does not compile.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wmissing-field-initializers"

namespace tidemark {

constinit const SourceTraits kStoreTraits{
    .name = "the embedded store",
    .options = "mvcc_timestamp split_column_families",
    .hold_noun = "protected timestamp",
    .objects_noun = "protected timestamp",
    .can_repeat_snapshot = true,
    .keys_are_in_order = false,
    .omits_unchanged_values = false,
    .has_families = true,
    .has_each_change = false,
};

constinit const SourceTraits kPostgresTraits{
    .name = "PostgreSQL",
    .options =
        "catch_up catch_up_workers keyless max_retained_wal on_gap partition_topics publication "
        "shard_in_value slot transaction_topic unchanged_values",
    .hold_noun = "slot",
    .objects_noun = "slot and publication",
    .can_repeat_snapshot = false,
    .keys_are_in_order = true,
    .omits_unchanged_values = true,
    .has_families = false,
    .has_each_change = true,
};

namespace {

struct SourceKind {
  const SourceTraits& traits;
  bool (*accepts)(const SourceAddress& address);
  std::unique_ptr<SourceDatabase> (*open)(const SourceAddress& address, const SourceTraits& traits);
};

// The first row that accepts an address gets it. PostgreSQL is last, since libpq's connection
// strings have no scheme.
constexpr std::array kSourceKinds{
    SourceKind{kStoreTraits, [](const SourceAddress& address) { return address.store != nullptr; },
               poller::OpenDatabase},
    SourceKind{kPostgresTraits, [](const SourceAddress&) { return true; }, pg::OpenDatabase},
};

}  // namespace

std::unique_ptr<SourceDatabase> OpenSourceDatabase(const SourceAddress& address,
                                                   const std::vector<std::string>& shards) {
  const SourceKind& kind = *std::ranges::find_if(
      kSourceKinds, [&](const SourceKind& row) { return row.accepts(address); });
  std::unique_ptr<SourceDatabase> database = kind.open(address, kind.traits);
  for (const std::string& shard : shards)
    database->AddShard(kind.open({shard, nullptr, address.space, database->shards()}, kind.traits));
  return database;
}

}  // namespace tidemark

#pragma GCC diagnostic pop
