#include "sink/sql/mirror_reader.h"

#include <utility>

#include "sink/sql/key_owners.h"
#include "sink/sql/target.h"
#include "sql/condition_writer.h"

namespace tidemark::mirror {
namespace {

class MirrorReader final : public CopyReader {
 public:
  explicit MirrorReader(CopyFacts facts) : facts_(std::move(facts)) {}

  bool HasPartitions(const TablePath& table) const override {
    return !facts_.partitioned || facts_.partitioned->contains(SqlNameOf(table));
  }

  // Without schema=full the user's views and grants go by name, so a name that stays in use keeps
  // its table.
  Result<bool> CanRename(const Renaming& renaming, const std::stop_token& stop) override {
    if (!facts_.is_full && (renaming.has_successor || renaming.has_predecessor)) return false;
    TM_ASSIGN(pg::Connection connection, target::Connect(facts_.uri, stop));
    // Indexes and sequences move with their table, and need their names in its new schema.
    const std::vector parameters{SqlNameOf(renaming.from), SqlNameOf(renaming.to),
                                 renaming.to.schema};
    TM_ASSIGN(const pg::Rows found, connection
                                        .Query(R"(
        SELECT relkind = 'p', to_regclass($2) IS NULL AND to_regtype($2) IS NULL FROM pg_class own
        WHERE oid = to_regclass($1) AND pg_has_role(relowner, 'USAGE') AND NOT EXISTS (
          SELECT FROM pg_class part JOIN pg_class other USING (relname)
          JOIN pg_namespace n ON n.oid = other.relnamespace AND nspname = $3 AND n.oid <> own.relnamespace
          WHERE part.oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = own.oid UNION ALL
            SELECT objid FROM pg_depend WHERE refobjid = own.oid AND classid = own.tableoid)))",
                                               parameters)
                                        .map_error(target::AtTarget));
    return found.size() > 0 && (found.Bool(0, 1) || renaming.has_predecessor) &&
           (!facts_.is_full || found.Bool(0, 0) == renaming.is_partitioned);
  }

  Result<Page> ListKeys(const TableVersion& table, const std::string& condition,
                        const std::string& after, const std::stop_token& stop) override {
    TM_ASSIGN(pg::Connection connection, target::Connect(facts_.uri, stop));
    return List(connection, table, condition, after).map_error(target::AtTarget);
  }

 private:
  Result<Page> List(pg::Connection& connection, const TableVersion& version,
                    const std::string& condition, const std::string& after) const {
    constexpr int kPageKeys = 8192;
    TM_ASSIGN(const Table table, Table::Read(connection, version, facts_.conditions));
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
    if (facts_.shard)
      TM_TRY(KeyOwners::KeepOwned(connection, facts_.feed_id, *facts_.shard, version, page.keys));
    return page;
  }

  const CopyFacts facts_;
};

}  // namespace

std::shared_ptr<CopyReader> MakeCopyReader(CopyFacts facts) {
  return std::make_shared<MirrorReader>(std::move(facts));
}

}  // namespace tidemark::mirror
