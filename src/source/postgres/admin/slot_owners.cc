#include "source/postgres/admin/slot_owners.h"

#include <fmt/format.h>

namespace tidemark::pg {

Status MarkSlots(Connection& connection, SlotOwners& held, const SlotOwners& wanted) {
  if (connection.is_pooled()) return {};
  std::string sql;
  const auto add = [&](const char* verb, const SlotOwners& these, const SlotOwners& unless) {
    for (const auto& [slot, job] : these) {
      if (const auto same = unless.find(slot); same != unless.end() && same->second == job)
        continue;
      sql += fmt::format("SELECT pg_advisory_{}_shared(hashtext({}), {});", verb, QuoteText(slot),
                         job & INT32_MAX);
    }
  };
  add("unlock", held, wanted);
  add("lock", wanted, held);
  if (!sql.empty()) TM_TRY(connection.Execute(sql));
  held = wanted;
  return {};
}

Result<SlotOwners> ReadSlotOwners(Connection& connection) {
  TM_ASSIGN(const Rows rows, connection.Query(R"(
      SELECT slot_name, objid FROM pg_replication_slots s JOIN pg_locks l ON l.database = datoid
      WHERE locktype = 'advisory' AND objsubid = 2 AND classid = hashtext(slot_name)::oid)"));
  SlotOwners owners;
  for (int row = 0; row < rows.size(); ++row) owners[rows.Text(row, 0)] = rows.Int(row, 1);
  return owners;
}

Error SlotIsHeld(const std::string& slot, int64_t job) {
  if (job == 0) {
    return {fmt::format("the slot {} belongs to a tidemark run that is still running", slot),
            "see its log; to end the feed, stop it and run tidemark drop with its --state"};
  }
  return {fmt::format("the slot {} belongs to job {} of a running Tidemark server", slot, job),
          fmt::format("run RESUME JOB {0} or CANCEL JOB {0} there", job)};
}

}  // namespace tidemark::pg
