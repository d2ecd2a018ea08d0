#include "sink/sql/schema/ledger.h"

#include <fmt/core.h>

#include <array>

#include "base/checksum.h"
#include "row/literal.h"

namespace tidemark::mirror {
namespace {

constexpr int64_t kLedgerFormat = 1;

}  // namespace

// A restore gives every object another OID, and so another place. `home` is this table's OID when
// the row was written, and so reveals a restore.
std::string Ledger::TableDefinition() {
  return fmt::format(
      "CREATE TABLE {} (feed_id text, id text, format int NOT NULL, home oid NOT NULL, "
      "key text NOT NULL, place text NOT NULL, source text NOT NULL, target text NOT NULL, "
      "PRIMARY KEY (feed_id, id))",
      kTable);
}

Result<Ledger> Ledger::Load(pg::Connection& target, const std::string& feed_id) {
  TM_ASSIGN(const pg::Rows rows,
            target.Query(fmt::format("SELECT format, id, key, CASE home WHEN tableoid THEN place "
                                     "END, source, target FROM {} WHERE feed_id = $1",
                                     kTable),
                         {feed_id}));
  Ledger ledger;
  for (int row = 0; row < rows.size(); ++row) {
    if (rows.Int(row, 0) > kLedgerFormat) {
      return Error{fmt::format("{} was written by a newer Tidemark", kTable), "use that release"};
    }
    const std::string id = rows.Text(row, 1);
    const Entry& entry = ledger.entries_[id] = {rows.Text(row, 2), rows.Text(row, 3),
                                                rows.Text(row, 4), rows.Text(row, 5)};
    (entry.place.empty() ? ledger.by_key_[entry.key] : ledger.by_place_[entry.place]) = id;
  }
  return ledger;
}

Status Ledger::Put(pg::Connection& target, const std::string& feed_id, const Entries& entries) {
  if (entries.empty()) return {};
  std::array<std::vector<std::string_view>, 5> columns;
  for (const auto& [id, entry] : entries) {
    for (auto* column = columns.data();
         const std::string* text : {&id, &entry.key, &entry.place, &entry.source, &entry.target}) {
      column++->emplace_back(*text);
    }
  }
  std::vector parameters{feed_id};
  for (const auto& column : columns) parameters.push_back(ArrayLiteral(column));
  return target.Execute(fmt::format(R"(
      INSERT INTO {0} (feed_id, format, home, id, key, place, source, target)
      SELECT $1, {1}, '{0}'::regclass, * FROM unnest($2::text[], $3::text[], $4::text[], $5::text[], $6::text[])
      ON CONFLICT (feed_id, id) DO UPDATE SET (home, key, place, source, target)
        = (excluded.home, excluded.key, excluded.place, excluded.source, excluded.target))",
                                    kTable, kLedgerFormat),
                        parameters);
}

Status Ledger::Erase(pg::Connection& target, const std::string& feed_id,
                     const std::vector<std::string>& ids) {
  if (ids.empty()) return {};
  return target.Execute(
      fmt::format("DELETE FROM {} WHERE feed_id = $1 AND id = ANY ($2::text[])", kTable),
      {feed_id, ArrayLiteral(ids)});
}

std::string Ledger::DigestOf(const Object& object) {
  return fmt::format("{:08x}{:x}", Crc32(object.definition), object.definition.size());
}

const Ledger::Entry* Ledger::Find(const std::string& id) const {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : &found->second;
}

const std::string* Ledger::OriginOf(const Object& copy) const {
  if (const auto found = by_place_.find(copy.place); found != by_place_.end())
    return &found->second;
  const auto found = by_key_.find(copy.key);
  return found == by_key_.end() ? nullptr : &found->second;
}

}  // namespace tidemark::mirror
