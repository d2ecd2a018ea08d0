#pragma once

#include <stop_token>
#include <string>

#include "aws/credentials.h"
#include "base/error.h"

namespace tidemark::aws {

// Finds this process's own credentials, where AWS's own clients look. A `profile` that is not empty
// comes before the environment's keys. `region` chooses an endpoint of STS.
Result<Credentials> FindCredentials(const std::string& profile, const std::string& region,
                                    const std::stop_token& stop);

}  // namespace tidemark::aws
