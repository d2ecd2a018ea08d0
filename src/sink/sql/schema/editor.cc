#include "sink/sql/schema/editor.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/log.h"
#include "base/text.h"
#include "pg/query_batch.h"
#include "row/literal.h"

namespace tidemark::mirror {
namespace {

// Whether the object can be made again from its definition alone.
bool CanBeLifted(const Object& object) {
  using enum Kind;
  const Kind kind = object.kind;
  return kind == kFunction || kind == kGenerated || kind == kDefault || kind == kNotNull ||
         (kind >= kCheck && kind <= kAttached);
}

void LogStatement(const std::string& statement) {
  LogInfo("in the target: {}", Abbreviate(OneLine(statement), 300));
}

}  // namespace

std::string SpareName(const Object& copy) {
  const std::string name = "tidemark_old_" + RandomHex(12);
  return copy.kind == Kind::kLabel ? "'" + name + "'" : name;
}

Result<bool> Editor::Try(const std::function<Status()>& work) {
  const bool is_nested = target_.is_in_transaction();
  TM_TRY(target_.Execute(is_nested ? "SAVEPOINT edit" : "BEGIN"));
  const Status done = work();
  if (done) {
    TM_TRY(target_.Execute(is_nested ? "RELEASE edit" : "COMMIT"));
    return true;
  }
  if (done.error().stopped()) return done.error();
  TM_TRY(target_.Execute(is_nested ? "ROLLBACK TO edit; RELEASE edit" : "ROLLBACK"));
  if (!done.error().is_permanent()) return done.error();
  refusal_ = done.error();
  return false;
}

Status Editor::Run(const std::string& statement) {
  TM_TRY(target_.Execute(statement));
  LogStatement(statement);
  return {};
}

Status Editor::MakeAll(std::span<const Object* const> objects) {
  std::string sql = "SET LOCAL lock_timeout = '1ms';";  // It holds many tables meanwhile.
  Ledger::Entries entries;
  for (const Object* object : objects) {
    sql += object->create + ";\n";
    entries[object->id] = {object->key, "", Ledger::DigestOf(*object)};
  }
  TM_TRY(target_.Execute(sql));
  for (const Object* object : objects) LogStatement(object->create);
  return Ledger::Put(target_, feed_id_, entries);
}

Result<Reading> Editor::ReadTarget(Reading::Depth depth) {
  return Reading::Take(target_, scope_, Reading::Side::kTarget, depth);
}

Result<Comparison> Editor::Compare(const Reading& source, Reading::Depth depth) {
  Reading target;
  Ledger ledger;
  pg::QueryBatch batch(target_);
  batch.Add(target, [&] { return ReadTarget(depth); });
  batch.Add(ledger, [&] { return ReadLedger(); });
  TM_TRY(batch.Run());
  return Comparison(source, std::move(target), std::move(ledger), scope_);
}

Result<Comparison> Editor::Adopt(const Reading& source, Reading::Depth depth) {
  TM_ASSIGN(Comparison found, Compare(source, depth));
  if (found.news().empty()) return found;
  Ledger ledger;
  pg::QueryBatch batch(target_);
  batch.Add([&] { return Ledger::Put(target_, feed_id_, found.news()); });
  batch.Add([&] { return Ledger::Erase(target_, feed_id_, found.superseded()); });
  batch.Add(ledger, [&] { return ReadLedger(); });
  TM_TRY(batch.Run());
  return Comparison(source, found.target(), std::move(ledger), scope_);
}

Status Editor::Note(const Object& object, const std::string& key, bool is_equivalent) {
  return Ledger::Put(target_, feed_id_,
                     {{object.id, {key, "", is_equivalent ? Ledger::DigestOf(object) : ""}}});
}

Status Editor::Anchor() {
  TM_ASSIGN(const Ledger ledger, ReadLedger());
  const auto has_place = [](const auto& entry) { return !entry.second.place.empty(); };
  if (std::ranges::all_of(ledger.entries(), has_place)) return {};
  TM_ASSIGN(const Reading target, ReadTarget(kLean));
  Ledger::Entries placed;
  for (const Object& copy : target.objects()) {
    const std::string* origin = ledger.OriginOf(copy);
    if (origin == nullptr || !ledger.Find(*origin)->place.empty()) continue;
    (placed[*origin] = *ledger.Find(*origin)).place = copy.place;
  }
  return Ledger::Put(target_, feed_id_, placed);
}

// A key column's GENERATED ALWAYS stays until it refuses a row, since keys are seldom updated.
bool Editor::Hinders(const Object& object) const {
  return object.hinders &&
         (object.kind != Kind::kAlways ||
          std::ranges::count(scope_.tables.at(object.root).key, object.column) == 0);
}

Result<bool> Editor::Lift(const Object& copy, const Ledger& ledger) {
  const std::string* origin = ledger.OriginOf(copy);
  if (origin == nullptr || copy.drop.empty()) return false;
  const bool keeps_values =
      copy.kind == Kind::kGenerated &&
      std::ranges::count(scope_.tables.at(copy.root).columns, copy.column) != 0;
  return Try([&]() -> Status {
    if (copy.kind == Kind::kGenerated && !keeps_values) TM_TRY(ClearWay(copy.drop));
    TM_TRY(Run(keeps_values
                   ? fmt::format("ALTER TABLE {} ALTER {} DROP EXPRESSION", copy.root, copy.column)
                   : copy.drop));
    if (copy.is_unique && !copy.root.empty()) TM_TRY(EnsureKey(copy.root));
    return Ledger::Put(target_, feed_id_,
                       {{*origin, {copy.key, "", ledger.Find(*origin)->source}}});
  });
}

// CASCADE is only tried and undone, so that nothing of the user's is ever dropped by it.
Result<bool> Editor::ClearWay(const std::string& drop) {
  TM_ASSIGN(const Reading before, ReadTarget(kWhole));
  std::set<std::string> staying;
  const auto trial = [&]() -> Status {
    TM_TRY(target_.Execute(drop + " CASCADE"));
    TM_ASSIGN(const Reading after, ReadTarget(kWhole));
    for (const Object& object : after.objects()) staying.insert(object.place);
    staying.emplace();
    return Error{"it was only a trial"};
  };
  TM_TRY(Try(trial));
  if (staying.empty()) return false;
  std::vector<const Object*> left;
  for (const Object& object : before.objects()) {
    if (CanBeLifted(object) && !staying.contains(object.place) && object.drop != drop &&
        !object.key.starts_with("primary key")) {
      left.insert(left.begin(), &object);
    }
  }
  TM_ASSIGN(const Ledger ledger, ReadLedger());
  const size_t count = left.size();
  for (size_t tried = 0; tried != left.size();) {
    tried = left.size();
    for (const Object* object : std::exchange(left, {})) {
      TM_ASSIGN(const bool is_lifted, Lift(*object, ledger));
      if (!is_lifted) left.push_back(object);
    }
  }
  return left.size() < count;
}

Status Editor::SetAside(const Object& copy, const Ledger& ledger) {
  const std::string spare = SpareName(copy);
  TM_TRY(Run(copy.rename + spare));
  const std::string& origin = *ledger.OriginOf(copy);
  Ledger::Entry entry = *ledger.Find(origin);
  entry.place =
      copy.id == copy.place ? copy.place : copy.place.substr(0, copy.place.find('.') + 1) + spare;
  return Ledger::Put(target_, feed_id_, {{origin, entry}});
}

// The source may have had the key's index all along, or have given its name to another since.
Status Editor::EnsureKey(const std::string& table, const std::string& statement) {
  TM_ASSIGN(const bool is_added, statement.empty() ? false : Try(statement));
  if (is_added) return {};
  TM_ASSIGN(const bool lacks_key, LacksKey(table));
  if (!lacks_key) return {};
  return Run(OwnKeyStatement(table));
}

std::string Editor::OwnKeyStatement(const std::string& table) const {
  return fmt::format("CREATE UNIQUE INDEX {}{} ON {} ({})", kKeyPrefix, RandomHex(12), table,
                     Join(scope_.tables.at(table).key, ", "));
}

Result<bool> Editor::LacksKey(const std::string& table) {
  const std::vector<std::string>& key = scope_.tables.at(table).key;
  if (key.empty()) return false;
  TM_ASSIGN(const pg::Rows found, target_.Query(R"(
      WITH wanted AS (SELECT array_agg(attnum) AS numbers FROM pg_attribute
        WHERE attrelid = $1::regclass AND '"' || replace(attname, '"', '""') || '"' = ANY ($2::text[]))
      SELECT FROM wanted WHERE cardinality(numbers) = cardinality($2::text[]) AND NOT EXISTS (
        SELECT FROM pg_index WHERE indrelid = $1::regclass AND indisunique AND indimmediate AND indisvalid
          AND indpred IS NULL AND indnkeyatts = cardinality(numbers) AND indkey[:indnkeyatts - 1] @> numbers))",
                                                {table, ArrayLiteral(key)}));
  return found.size() > 0;
}

}  // namespace tidemark::mirror
