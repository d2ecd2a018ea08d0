#include "cluster/secrets.h"

#include <fmt/format.h>

#include "base/log.h"
#include "base/variables.h"
#include "cluster/keys.h"
#include "cluster/value_codec.h"
#include "spec/redaction.h"
#include "sql/sqlstate.h"

namespace tidemark::cluster {

Status CheckHasNoSecret(const std::optional<std::string>& sink_uri,
                        const std::vector<OptionSetting>& options, bool has_variables) {
  const auto is_literal = [&](const std::string& text) {
    return !has_variables || !HasVariables(text);
  };
  std::string holder;
  for (const OptionSetting& option : options) {
    if (RedactOption(option).value == option.value || !is_literal(*option.value)) continue;
    const bool is_uri = RedactOption(option).value != "redacted";
    if (!is_uri || HoldsSecret(*option.value)) holder = "the option " + option.name;
  }
  if (sink_uri && is_literal(*sink_uri) && HoldsSecret(*sink_uri)) holder = "the sink's URI";
  if (holder.empty()) return {};
  return SqlError(
      sqlstate::kUnsupported,
      fmt::format("{} holds a secret, and this cluster has no key to encrypt it in etcd", holder),
      "stop all workers, and start each with the same TIDEMARK_CLUSTER_KEY; their jobs go on");
}

Status EncryptRecords(WorkerContext& context, const std::string& format,
                      const std::stop_token& stop) {
  TM_ASSIGN(Listing listing, context.etcd.List(stop));
  for (const auto& [key, stored] : listing.entries) {
    if (!key.starts_with(keys::kReports)) continue;
    if (ValueCodec::IsEncrypted(
            listing.entries[keys::kFormat].value.substr(format.find(' ') + 1))) {
      return {};  // Another worker has been quicker.
    }
    return Error{"the cluster has workers without a key",
                 "stop them all first, or unset TIDEMARK_CLUSTER_KEY"};
  }
  // A guard fails only if another worker is encrypting the same value.
  const auto replace = [&](const std::string& key, const std::string& value) {
    return context.etcd.Commit({{key, Guard::kModified, listing.entries[key].modified}},
                               {{key, value}}, stop);
  };
  for (const auto& [key, stored] : listing.entries) {
    const bool is_kept = key.starts_with(keys::kRecords) || key == keys::kConnections;
    if (!is_kept || ValueCodec::IsEncrypted(stored.value)) continue;
    if (const auto value = ValueCodec("").Decode(key, stored.value)) {
      TM_TRY(replace(key, context.codec.Encode(key, *value)));
    }
  }
  TM_TRY(replace(keys::kFormat, format));
  LogInfo("the cluster's jobs are now encrypted with TIDEMARK_CLUSTER_KEY");
  return {};
}

}  // namespace tidemark::cluster
