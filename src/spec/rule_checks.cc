#include "spec/rule_checks.h"

#include <fmt/core.h>

#include <algorithm>

#include "spec/feed_query.h"
#include "spec/option_rules.h"

namespace tidemark {
namespace {

Status CheckHashKey(const RuleOptions& rules) {
  if (rules.hashed.empty() == rules.hash_key.empty()) return {};
  if (rules.hashed.empty()) return Error{"hash_key needs hash_columns", "add that, or remove it"};
  return Error{"hash_columns needs hash_key, since anyone could hash a guess without a secret",
               "add hash_key, with a key such as openssl rand -hex 32 gives"};
}

Status CheckFilterMode(const CreateChangefeed& statement, const SinkTraits& sink, FilterMode mode) {
  bool has_condition = !statement.query.empty();
  bool filters_events = false;
  if (has_condition) {
    TM_ASSIGN(const sql::FeedQuery query, sql::ParseFeedQuery(statement.query));
    filters_events = query.filters_events;
  }
  for (const Target& target : statement.targets.items) {
    if (target.condition.empty()) continue;
    TM_ASSIGN(const sql::FeedQuery filter, sql::ParseFeedFilter(target.condition));
    has_condition = true;
    filters_events |= filter.filters_events;
  }
  const char* about_events = "a WHERE with event_op(), cdc_prev or the change's time";
  const bool is_stated = std::ranges::count(statement.options, "filter", &OptionSetting::name) != 0;
  if (is_stated && !has_condition) return Error{"filter needs a WHERE", "add one, or remove it"};
  if (is_stated && filters_events && mode == FilterMode::kView)
    return Conflict("filter=view", about_events);
  if (sink.takes_rows() && (filters_events || mode == FilterMode::kEvents)) {
    return Error{
        fmt::format("{} has to delete the rows that stop matching, so its filter is a view",
                    CopyNoun(sink)),
        filters_events ? "leave out event_op(), cdc_prev and the change's time" : "remove filter"};
  }
  return {};
}

}  // namespace

Status ResolveRules(const CreateChangefeed& statement, const SinkTraits& sink, Options& options) {
  RuleOptions& rules = options.source.rules;
  rules.query = statement.query;
  const std::vector<Target>& targets = statement.targets.items;
  const bool has_families = options.source.splits_families || statement.targets.has_family();
  if (has_families && std::ranges::any_of(targets, &Target::has_rules))
    return Conflict("a column list or a WHERE", "FAMILY or split_column_families");
  // The counts are made before a filter leaves rows out.
  if (options.source.marks_transactions &&
      (!rules.query.empty() ||
       !std::ranges::all_of(targets, &std::string::empty, &Target::condition)))
    return Conflict("transaction_topic", "a query or a WHERE");
  TM_TRY(CheckHashKey(rules));
  return CheckFilterMode(statement, sink, rules.filter);
}

}  // namespace tidemark
