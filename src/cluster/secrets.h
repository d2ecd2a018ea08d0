#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"
#include "cluster/worker_context.h"
#include "spec/options.h"

namespace tidemark::cluster {

// Keeps secrets out of etcd, unless they are encrypted there.

// Refuses a sink's URI or an option that holds a secret. With `has_variables`, a text that has a
// variable is taken to keep its secret in the variable.
Status CheckHasNoSecret(const std::optional<std::string>& sink_uri,
                        const std::vector<OptionSetting>& options, bool has_variables);

// Encrypts the records of a cluster that has had no encryption key, and then writes `format` to the
// etcd key of that name. Refuses while any worker is alive. May be repeated.
Status EncryptRecords(WorkerContext& context, const std::string& format,
                      const std::stop_token& stop);

}  // namespace tidemark::cluster
