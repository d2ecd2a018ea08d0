#include "sink/sql/mirror_state.h"

#include <fmt/core.h>

#include "sink/sql/schema/ledger.h"

namespace tidemark::mirror {

Status BeginWithCheckpointTable(pg::Connection& target) {
  TM_ASSIGN(const pg::Rows found,
            target.Query(fmt::format("{}; SELECT to_regclass('tidemark_mirror')", kBeginCreating)));
  if (!found.IsNull(0, 0)) return {};
  return target.Execute(R"(
      CREATE TABLE tidemark_mirror (
        feed_id text PRIMARY KEY, owner text NOT NULL, resolved numeric, tables text,
        checkpoint text, checkpoint_rest text, alterations bigint NOT NULL DEFAULT 0))");
}

// The column `writes` counts the commits that have had rows.
Result<bool> AddSchemaState(pg::Connection& target) {
  TM_ASSIGN(const pg::Rows found, target.Query(R"(
      SELECT to_regclass($1) IS NOT NULL,
        EXISTS (SELECT FROM pg_attribute WHERE attrelid = 'tidemark_mirror'::regclass AND attname = 'writes'))",
                                               {Ledger::kTable}));
  if (found.Bool(0, 0) && found.Bool(0, 1)) return true;
  const Status added = target.Execute(fmt::format(
      "SAVEPOINT state; {}; {}; RELEASE state", found.Bool(0, 0) ? "" : Ledger::TableDefinition(),
      found.Bool(0, 1) ? "" : "ALTER TABLE tidemark_mirror ADD writes bigint NOT NULL DEFAULT 0"));
  if (added) return true;
  if (target.sqlstate() != pg::kNoPrivilege) return added.error();
  TM_TRY(target.Execute("ROLLBACK TO state; RELEASE state"));
  return false;
}

Status RemoveState(pg::Connection& target, const std::string& feed_id) {
  TM_TRY(target.Execute(kBeginCreating));
  for (const char* table : {Ledger::kTable, "tidemark_mirror"})
    TM_TRY(target.Execute(fmt::format("DELETE FROM {} WHERE feed_id = $1", table), {feed_id}));
  TM_ASSIGN(const pg::Rows others, target.Query("SELECT FROM tidemark_mirror LIMIT 1"));
  if (others.size() == 0)
    TM_TRY(target.Execute(fmt::format("DROP TABLE tidemark_mirror, {}", Ledger::kTable)));
  return target.Execute("COMMIT");
}

}  // namespace tidemark::mirror
