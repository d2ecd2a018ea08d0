#pragma once

#include <string>
#include <vector>

#include "job/alter.h"
#include "job/jobs.h"
#include "server/external_connections.h"

// The feeds of `serve --feeds`.
namespace tidemark::server {

struct Declaration {
  size_t line = 0;
  CreateChangefeed statement;  // The statement as its job would keep it.
  // Identifies the sink: its URI with the variables replaced, and without passwords.
  std::string place;
  std::string name;  // May be empty.
};

// Reads the file, and checks each statement as far as is possible without connecting to the source
// or the sink. The file's external connections go to `connections`.
Result<std::vector<Declaration>> ReadDeclarations(const std::string& path,
                                                  ExternalConnections& connections,
                                                  const Specify& specify);

// Creates the feeds that have no job, and logs how the other feeds differ from their jobs. Retries
// after transient errors. Returns how many feeds and declared jobs are not as the file says.
Result<size_t> Declare(const std::string& path, const std::vector<Declaration>& declarations,
                       Jobs& jobs, const std::stop_token& stop);

}  // namespace tidemark::server
