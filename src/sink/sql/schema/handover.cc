#include "sink/sql/schema/handover.h"

#include <fmt/core.h>

#include <set>
#include <utility>

#include "sink/sql/mirror_state.h"
#include "sink/sql/mirror_table.h"
#include "sink/sql/schema/builder.h"
#include "sink/sql/schema/reconciler.h"
#include "sink/sql/schema/sequences.h"

namespace tidemark::mirror {
namespace {

Scope ScopeOf(const Original& original, bool is_full) {
  Scope scope{{}, original.would_watch, is_full, original.has_rules, original.follows_drops};
  for (const TableVersion& table : original.tables)
    scope.tables[SqlNameOf(table)] = MirroredTable::Of(table);
  return scope;
}

// The source's side of one step.
struct Survey {
  static Result<Survey> Take(const Original& original, bool is_full) {
    Scope scope = ScopeOf(original, is_full);
    TM_ASSIGN(Reading source, Reading::Await(original.connection, scope, kWhole));
    return Survey{std::move(scope), std::move(source)};
  }

  Scope scope;
  Reading source;
};

class MirrorHandover final : public Handover {
 public:
  MirrorHandover(pg::Connection& target, std::string feed_id, bool is_full)
      : target_(target), feed_id_(std::move(feed_id)), is_full_(is_full) {}

  Result<Progress> ReadProgress() override {
    const auto row = target_.Query(
        "SELECT resolved, writes FROM tidemark_mirror WHERE feed_id = $1", {feed_id_});
    if (!row && !target_.sqlstate().starts_with("42")) return row.error();
    if (!row || row->size() == 0) {
      return Error{"the feed does not follow its source's schema into that database",
                   "see its log"};
    }
    return Progress{Timestamp::Parse(row->View(0, 0)).value_or(Timestamp()), row->Int(0, 1)};
  }

  // The lock waits for the builder's work in hand, and keeps it from more until the connection
  // ends.
  Obstacles Complete(const Original& original) override {
    if (!target_.is_pooled()) TM_TRY(LockSchema(target_, feed_id_));
    TM_ASSIGN(const Survey survey, Survey::Take(original, is_full_));
    Editor editor(target_, feed_id_, survey.scope);
    Reconciler reconciler(editor, survey.source, Reconciler::Goal::kRunning);
    TM_TRY(reconciler.Run());
    return reconciler.FindDrift();
  }

  Result<std::vector<std::string>> ListUncopied(const Original& original) override {
    TM_ASSIGN(const Survey survey, Survey::Take(original, true));
    TM_ASSIGN(std::vector<std::string> names,
              mirror::ListUncopied(original.connection, survey.scope));
    TM_ASSIGN(const Reading target,
              Reading::Take(target_, survey.scope, Reading::Side::kTarget, kWhole));
    for (const Object& object : survey.source.objects()) {
      // Of what belongs to no table, only the whole is named.
      const bool is_part =
          object.root.empty() && (!object.parent.empty() || object.kind >= Kind::kSetting);
      if (target.Find(object.key) == nullptr && !(is_part && !object.is_needed))
        names.push_back(object.Label());
    }
    return names;
  }

  Obstacles Finish(const Original& original,
                   const std::function<Result<int64_t>()>& check) override {
    TM_ASSIGN(const Survey survey, Survey::Take(original, is_full_));
    TM_TRY(target_.Execute("BEGIN"));
    Obstacles obstacles = FinishInTransaction(original, survey, check);
    const Status ended = target_.Execute(obstacles && obstacles->empty() ? "COMMIT" : "ROLLBACK");
    return !obstacles || ended ? std::move(obstacles) : ended.error();
  }

  Status Clear() override { return RemoveState(target_, feed_id_); }

 private:
  Obstacles FinishInTransaction(const Original& original, const Survey& survey,
                                const std::function<Result<int64_t>()>& check) {
    Editor editor(target_, feed_id_, survey.scope);
    TM_ASSIGN(std::vector<std::string> obstacles, Refresh(editor, survey.source));
    if (!obstacles.empty()) return obstacles;
    Reconciler reconciler(editor, survey.source, Reconciler::Goal::kFinal);
    TM_TRY(reconciler.Run());
    TM_ASSIGN(const bool has_lifted, DropOwnKeys(editor));
    if (has_lifted) TM_TRY(reconciler.Run());
    TM_ASSIGN(obstacles, reconciler.FindDrift());
    if (!obstacles.empty()) return obstacles;
    TM_ASSIGN(const Comparison comparison, editor.Compare(survey.source, kWhole));
    std::set<std::string> sequences;
    for (const auto& [object, copy, is_lifted, differs] : comparison.pairs()) {
      if (object->kind == Kind::kSequence && copy != nullptr) sequences.insert(copy->relation);
    }
    TM_ASSIGN(obstacles, SetSequences(original.connection, target_, sequences));
    if (!obstacles.empty()) return obstacles;
    TM_ASSIGN(const int64_t writes, check());
    TM_ASSIGN(
        const pg::Rows ended,
        target_.Query(
            "UPDATE tidemark_mirror SET owner = $2 WHERE feed_id = $1 AND writes = $3 RETURNING 1",
            {feed_id_, kCutOverOwner, std::to_string(writes)}));
    if (ended.size() == 0) return std::vector<std::string>{"the source has just been written to"};
    return obstacles;
  }

  // A materialized view may read another, which has to come first.
  Obstacles Refresh(Editor& editor, const Reading& source) {
    TM_ASSIGN(const Comparison comparison, editor.Compare(source, kWhole));
    TM_ASSIGN(const pg::Rows order, target_.Query(R"(
        WITH RECURSIVE above(oid, height) AS (
            SELECT oid, 0 FROM pg_class WHERE relkind = 'm'
          UNION SELECT ev_class, height + 1 FROM above
            JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = above.oid AND classid = 'pg_rewrite'::regclass
            JOIN pg_rewrite r ON r.oid = objid AND ev_class <> above.oid AND height < 100)
        SELECT oid FROM above GROUP BY oid ORDER BY max(height), oid)"));
    std::vector<std::string> obstacles;
    for (int row = 0; row < order.size(); ++row) {
      for (const auto& [view, copy, is_lifted, differs] : comparison.pairs()) {
        if (copy == nullptr || copy->id != IdOf(Kind::kView, order.Text(row, 0)) ||
            view->condition.empty())
          continue;
        TM_ASSIGN(const bool is_fresh, editor.Try("REFRESH MATERIALIZED VIEW " + copy->relation));
        if (!is_fresh)
          obstacles.push_back(
              fmt::format("the {} cannot be refreshed: {}", copy->Label(), editor.refusal().cause));
      }
    }
    return obstacles;
  }

  // Drops the mirror's own unique indexes. Returns whether it had to lift a foreign key for that.
  Result<bool> DropOwnKeys(Editor& editor) const {
    if (!is_full_) return false;
    TM_ASSIGN(const Reading target, editor.ReadTarget(kLean));
    bool has_lifted = false;
    for (const Object& index : target.objects()) {
      if (index.kind != Kind::kIndex || index.drop.empty() ||
          !index.name.substr(1).starts_with(Editor::kKeyPrefix))
        continue;
      TM_ASSIGN(const bool is_dropped, editor.Try(index.drop));
      if (is_dropped) continue;
      TM_TRY(editor.ClearWay(index.drop));
      TM_TRY(editor.Try(index.drop));
      has_lifted = true;
    }
    return has_lifted;
  }

  pg::Connection& target_;
  const std::string feed_id_;
  const bool is_full_;
};

}  // namespace

Result<std::vector<std::string>> FindDrift(pg::Connection& target, const Original& original,
                                           bool is_full) {
  TM_ASSIGN(
      const pg::Rows ledger,
      target.Query("SELECT FROM to_regclass($1) own WHERE own IS NOT NULL", {Ledger::kTable}));
  if (ledger.size() == 0) return std::vector<std::string>();
  TM_ASSIGN(const pg::Rows feed,
            target.Query("SELECT feed_id FROM tidemark_mirror WHERE tables::jsonb -> 'live' ? $1 "
                         "ORDER BY resolved DESC NULLS LAST",
                         {SqlNameOf(original.tables.front())}));
  const std::string feed_id = feed.size() == 0 ? "" : feed.Text(0, 0);
  TM_ASSIGN(const Survey survey, Survey::Take(original, is_full));
  Editor editor(target, feed_id, survey.scope);
  return Reconciler(editor, survey.source, Reconciler::Goal::kRunning).FindDrift();
}

Result<std::unique_ptr<Handover>> BeginHandover(pg::Connection& target, const std::string& feed_id,
                                                bool is_full) {
  auto handover = std::make_unique<MirrorHandover>(target, feed_id, is_full);
  TM_TRY(handover->ReadProgress());
  const Status set = target.Set({"session_replication_role = replica"});
  if (!set && target.sqlstate() != pg::kNoPrivilege) return set.error();
  return handover;
}

}  // namespace tidemark::mirror
