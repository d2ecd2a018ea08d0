#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pg/connection.h"
#include "sink/readback.h"

namespace tidemark::mirror {

// See TableReadback. `target` must outlive the handover.
Result<std::vector<std::string>> FindDrift(pg::Connection& target, const Original& original,
                                           bool is_full);
Result<std::unique_ptr<Handover>> BeginHandover(pg::Connection& target, const std::string& feed_id,
                                                bool is_full);

}  // namespace tidemark::mirror
