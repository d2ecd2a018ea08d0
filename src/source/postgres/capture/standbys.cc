#include "source/postgres/capture/standbys.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace tidemark::pg {
namespace {

// The names in "a, b" or in "ANY 2 (a, \"B c\")", in lower case.
std::vector<std::string> StandbyNames(std::string_view setting) {
  std::vector<std::string> names(1);
  bool is_quoted = false;
  for (size_t at = 0; at < setting.size(); ++at) {
    const char c = setting[at];
    if (c == '"') {
      if (is_quoted && setting.substr(at + 1).starts_with('"')) {
        names.back() += setting[++at];
      } else {
        is_quoted = !is_quoted;
      }
    } else if (!is_quoted && c == '(') {
      names = {""};
    } else if (!is_quoted && c == ',') {
      names.emplace_back();
    } else if (is_quoted || (c != ')' && !Trim({&c, 1}).empty())) {
      names.back() += Lowercase({&c, 1});
    }
  }
  std::erase(names, "");
  return names;
}

Result<Error> StandbyConflict(Connection& connection, const std::string& setting,
                              const std::string& own_name) {
  Error error{fmt::format("synchronous_standby_names is '{}', so PostgreSQL would take the feed "
                          "for a synchronous standby",
                          setting),
              "give SOURCE an application_name that is not in that list", Retry::kWithBackoff};
  if (std::ranges::count(StandbyNames(setting), "*") == 0) return error;
  TM_ASSIGN(const Rows real, connection.Query(R"(
      SELECT string_agg(DISTINCT '"' || replace(application_name, '"', '""') || '"', ', ')
      FROM pg_stat_replication WHERE application_name NOT IN ($1, '') AND pid NOT IN (
        SELECT active_pid FROM pg_replication_slots WHERE active AND slot_type = 'logical'))",
                                              {own_name}));
  std::string wanted = setting;
  const size_t star = wanted.find('*');
  const size_t quotes = wanted.find("\"*\"") + 1 == star && star > 0 ? 1 : 0;
  wanted.replace(star - quotes, 1 + 2 * quotes, real.IsNull(0, 0) ? "NAME" : real.Text(0, 0));
  error.remedy = fmt::format(
      "list the standbys by name: ALTER SYSTEM SET synchronous_standby_names = {}; SELECT "
      "pg_reload_conf();",
      Enclose(wanted, '\''));
  return error;
}

// Whether `setting`, a value of synchronous_standby_names, takes in a client of this name.
bool NamesStandby(std::string_view setting, std::string_view application_name) {
  return std::ranges::any_of(StandbyNames(setting), [&](const std::string& name) {
    return name == "*" || name == Lowercase(application_name);
  });
}

}  // namespace

Result<Standbys> ReadStandbys(Connection& connection, const std::string& slot) {
  TM_ASSIGN(const Rows rows, connection.Query(R"(
      SELECT current_setting('synchronous_standby_names'), current_setting('application_name'),
             CASE WHEN current_setting('synchronized_standby_slots', true) <> '' THEN (
               SELECT to_jsonb(s) ->> 'failover' = 'true' FROM pg_replication_slots s
               WHERE slot_name = $1) END,
             CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_flush_lsn() END,
             (SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = $1))",
                                              {slot}));
  Standbys standbys{.hold_stream_back = rows.Bool(0, 2),
                    .flushed = Lsn::Parse(rows.View(0, 3)).value_or(Lsn{}),
                    .confirmed = Lsn::Parse(rows.View(0, 4))};
  if (NamesStandby(rows.View(0, 0), rows.View(0, 1))) {
    TM_ASSIGN(standbys.conflict, StandbyConflict(connection, rows.Text(0, 0), rows.Text(0, 1)));
  }
  return standbys;
}

}  // namespace tidemark::pg
