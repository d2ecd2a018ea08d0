#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "job/view.h"

namespace tidemark {

// How an attempt to end a migration has gone.
struct CutoverOutcome {
  // What stands in the cutover's way. If there is any obstacle, the feed goes on.
  std::vector<std::string> obstacles;
  std::vector<std::string> uncopied;  // What the source has, and the copy does not.
  uint64_t rows = 0;                  // How many rows were compared.
};

using ViewJob = std::function<Result<JobView>()>;
using CutOverJob = std::function<Result<CutoverOutcome>(const ViewJob&, const std::stop_token&)>;

}  // namespace tidemark
