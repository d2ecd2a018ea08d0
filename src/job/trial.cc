#include "job/trial.h"

#include "base/text.h"
#include "job/outflow.h"

namespace tidemark {

Trial::Trial(const JobSpec& spec, SourceDatabase& database, Budgets& budgets)
    : spec_(spec),
      record_{.feed_id = RandomHex(16), .created = Timestamp::Now()},
      context_{database, {*state_, record_}, JobBudgets(budgets)} {
  context_.table_status.Mute();
}

Result<SourceSchema> Trial::Prepare(const std::stop_token& stop) {
  TM_ASSIGN(source_, context_.Connect(spec_, record_, false, stop));
  TM_TRY(source_->Prepare({}, stop));
  TM_ASSIGN(SourceSchema schema, source_->Describe());
  TM_TRY(CheckRulesFit(spec_.options.source.rules, schema.tables));
  TM_TRY(CheckExclusions(spec_.statement.targets, schema));
  return schema;
}

Status Trial::ReachSink(const std::stop_token& stop) {
  TM_TRY(context_.ReachSink(spec_, stop));
  return {};
}

}  // namespace tidemark
