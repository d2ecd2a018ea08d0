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

// Refuses a sink or options that hold one. With `has_variables`, a text that has a variable is
// taken to keep its secret in that.
Status CheckHasNoSecret(const std::optional<std::string>& sink_uri,
                        const std::vector<OptionSetting>& options, bool has_variables);

// Encrypts the records of a cluster that has had no key, and then sets its format key to `format`.
// It refuses while a worker lives, and may be repeated.
Status TakeKey(WorkerContext& context, const std::string& format, const std::stop_token& stop);

}  // namespace tidemark::cluster
