#include "sink/sql/mirror_keys.h"

#include <utility>

#include "sink/sql/key_owners.h"
#include "sink/sql/target.h"
#include "sql/condition_writer.h"

namespace tidemark::mirror {
namespace {

class KeyLister final : public CopyReader {
 public:
  KeyLister(Uri uri, Conditions conditions, std::string feed_id, std::optional<uint32_t> shard,
            HasPartitionsTest has_partitions)
      : uri_(std::move(uri)),
        conditions_(conditions),
        feed_id_(std::move(feed_id)),
        shard_(shard),
        has_partitions_(std::move(has_partitions)) {}

  bool HasPartitions(const TablePath& table) const override { return has_partitions_(table); }

  Result<Page> ListKeys(const TableVersion& table, const std::string& condition,
                        const std::string& after, const std::stop_token& stop) override {
    TM_ASSIGN(pg::Connection connection, target::Connect(uri_, stop));
    return List(connection, table, condition, after).map_error(target::AtTarget);
  }

 private:
  Result<Page> List(pg::Connection& connection, const TableVersion& version,
                    const std::string& condition, const std::string& after) const {
    constexpr int kPageKeys = 8192;
    TM_ASSIGN(const Table table, Table::Read(connection, version, conditions_));
    TM_ASSIGN(sql::BoundCondition bound, sql::WriteCondition(condition, version));
    const std::string query =
        table.SelectKeys(bound.sql, after.empty() ? 0 : bound.parameters.size() + 1, kPageKeys);
    for (const std::string_view part : SplitKey(after)) bound.parameters.emplace_back(part);
    TM_ASSIGN(const pg::Rows rows, connection.Query(query, bound.parameters));
    Page page;
    for (int row = 0; row < rows.size(); ++row) {
      std::string& key = page.keys.emplace_back();
      for (int part = 0; part < std::ssize(version.key); ++part)
        key.append(rows.View(row, part)) += '\0';
    }
    if (rows.size() == kPageKeys) page.next = page.keys.back();
    if (shard_) TM_TRY(KeyOwners::KeepOwned(connection, feed_id_, *shard_, version, page.keys));
    return page;
  }

  const Uri uri_;
  const Conditions conditions_;
  const std::string feed_id_;
  const std::optional<uint32_t> shard_;
  const HasPartitionsTest has_partitions_;
};

}  // namespace

std::shared_ptr<CopyReader> MakeKeyLister(Uri uri, Conditions conditions, std::string feed_id,
                                          std::optional<uint32_t> shard,
                                          HasPartitionsTest has_partitions) {
  return std::make_shared<KeyLister>(std::move(uri), conditions, std::move(feed_id), shard,
                                     std::move(has_partitions));
}

}  // namespace tidemark::mirror
