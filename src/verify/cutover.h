#pragma once

#include <stop_token>
#include <string>

#include "job/cutover.h"

namespace tidemark::verify {

// Ends a running feed into a copy of its tables, once that copy is complete and equal to `source`,
// which must have no writes. An error means that it could not tell.
Result<CutoverOutcome> CutOver(const std::string& source, const ViewJob& view,
                               const std::stop_token& stop);

}  // namespace tidemark::verify
