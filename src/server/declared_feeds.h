#pragma once

#include <string>
#include <vector>

#include "job/alter.h"
#include "job/jobs.h"

// The feeds of `serve --feeds`.
namespace tidemark::server {

struct Declaration {
  size_t line = 0;
  CreateChangefeed statement;  // As its job would have it.
  std::string place;           // Its sink, with the variables replaced and without secrets.
};

// Checks each statement, as far as that needs no source and no sink.
Result<std::vector<Declaration>> ReadDeclarations(const std::string& path, const Specify& specify);

// Creates the feeds that have no job, and logs how the others differ from theirs. It waits out
// passing faults. Returns how many feeds and declared jobs are not as the file says.
Result<size_t> Declare(const std::string& path, const std::vector<Declaration>& declarations,
                       Jobs& jobs, const std::stop_token& stop);

}  // namespace tidemark::server
