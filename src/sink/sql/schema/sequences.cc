#include "sink/sql/schema/sequences.h"

#include <fmt/core.h>

#include <utility>

#include "base/log.h"
#include "row/literal.h"

namespace tidemark::mirror {
namespace {

using namespace std::chrono_literals;

// Each sequence's quoted name, and whether the role has `right` for it.
std::string ListQuery(const char* right) {
  return fmt::format(R"(
      SELECT format('"%s"."%s"', replace(nspname, '"', '""'), replace(relname, '"', '""')) AS name,
        has_sequence_privilege(seqrelid, '{}') AND has_schema_privilege(n.oid, 'USAGE') AS is_allowed, seqrelid
      FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = relnamespace
      WHERE relpersistence <> 't')",
                     right);
}

Result<pg::Rows> ReadValues(pg::Connection& source, const std::vector<std::string_view>& names) {
  TM_TRY(source.Execute("BEGIN; SET LOCAL lock_timeout = '20ms'"));
  Result<pg::Rows> rows = source.Query(fmt::format(R"(
      SELECT name, CASE WHEN is_allowed AND seqrelid NOT IN (
        SELECT relation FROM pg_locks WHERE locktype = 'relation' AND mode ~ '^(ShareRow|Access)?ExclusiveLock')
        THEN pg_sequence_last_value(seqrelid) END, is_allowed
      FROM ({}) listed WHERE name = ANY ($1::text[]))",
                                                   ListQuery("SELECT, USAGE")),
                                       {ArrayLiteral(names)});
  TM_TRY(source.Execute("ROLLBACK"));
  return rows;
}

}  // namespace

Status Sequences::Advance(pg::Connection& source, pg::Connection& target, bool is_shared) {
  const Instant now = MonotonicNow();
  if (now >= listed_until_) {
    listed_until_ = now + 5s;
    values_.clear();
    TM_ASSIGN(const pg::Rows listed, target.Query(ListQuery("UPDATE")));
    for (int row = 0; row < listed.size(); ++row) {
      if (listed.Bool(row, 1)) values_.try_emplace(listed.Text(row, 0));
    }
  }
  if (values_.empty() || now < source_due_) return {};
  std::vector<std::string_view> names;
  names.reserve(values_.size());
  for (const auto& [name, value] : values_) names.emplace_back(name);
  const Result<pg::Rows> rows = ReadValues(source, names);
  if (!rows) {
    // A source that is down must not slow the delivery of what the change log has.
    source_due_ = MonotonicNow() + 20 * (MonotonicNow() - now);
    return source.is_in_transaction() || rows.error().stopped() ? Status(rows.error()) : Status();
  }
  names.clear();
  std::vector<std::string_view> values;
  for (int row = 0; row < rows->size(); ++row) {
    const std::string_view value = rows->View(row, 1);
    if (!rows->Bool(row, 2) && !std::exchange(has_warned_, true)) {
      LogWarning(Error{fmt::format("the sequence {} cannot be read, so the target's falls behind",
                                   rows->Text(row, 0)),
                       "GRANT SELECT ON ALL SEQUENCES IN SCHEMA ... to the source's role"});
    }
    if (value.empty() || std::exchange(values_[rows->Text(row, 0)], value) == value) continue;
    names.push_back(rows->View(row, 0));
    values.push_back(value);
  }
  if (names.empty()) return {};
  if (is_shared)
    TM_TRY(target.Execute("SELECT pg_advisory_xact_lock(hashtext('tidemark sequences'))"));
  return target.Execute(R"(
      SELECT setval(seqrelid, value) FROM unnest($1::text[], $2::int8[]) given(name, value)
      JOIN pg_sequence ON seqrelid = to_regclass(name)
      WHERE value BETWEEN seqmin AND seqmax AND CASE WHEN seqrelid = to_regclass(name) AND seqrelid NOT IN (
        SELECT relation FROM pg_locks WHERE locktype = 'relation' AND pid <> pg_backend_pid()
          AND mode ~ '^(ShareRow|Access)?ExclusiveLock') THEN
        coalesce(sign(seqincrement) * sign(value::numeric - pg_sequence_last_value(seqrelid)) > 0, true) END)",
                        {ArrayLiteral(names), ArrayLiteral(values)});
}

Result<std::vector<std::string>> SetSequences(pg::Connection& source, pg::Connection& target,
                                              const std::set<std::string>& copies) {
  TM_TRY(Sequences().Advance(source, target));
  TM_ASSIGN(const pg::Rows own, source.Query(ListQuery("SELECT")));
  std::map<std::string, bool> readable;
  for (int row = 0; row < own.size(); ++row) readable[own.Text(row, 0)] = own.Bool(row, 1);
  TM_ASSIGN(const pg::Rows listed, target.Query(ListQuery("UPDATE")));
  std::vector<std::string> problems;
  for (int row = 0; row < listed.size(); ++row) {
    const auto sequence = readable.find(listed.Text(row, 0));
    if (sequence == readable.end() || !copies.contains(sequence->first)) continue;
    const auto& [name, is_readable] = *sequence;
    if (!is_readable || !listed.Bool(row, 1)) {
      problems.push_back(fmt::format(
          "the sequence {} cannot be set: grant {}", name,
          is_readable ? "UPDATE on it to the sink's role" : "SELECT on it to the source's role"));
      continue;
    }
    TM_ASSIGN(const pg::Rows state, source.Query("SELECT last_value, is_called FROM " + name));
    TM_TRY(target.Execute("SELECT setval($1, $2, $3)", {name, state.Text(0, 0), state.Text(0, 1)}));
  }
  return problems;
}

}  // namespace tidemark::mirror
