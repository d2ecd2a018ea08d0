#pragma once

#include <stop_token>
#include <string>

#include "aws/credentials.h"
#include "base/error.h"

// The services that issue temporary credentials.
namespace tidemark::aws {

struct Role {
  std::string arn;
  std::string external_id;
  std::string session_name;  // Empty for Tidemark's own.
};

// AWS's Security Token Service.
struct Sts {
  Result<Credentials> AssumeRole(const Role& role, const Credentials& caller,
                                 const std::stop_token& stop) const;
  Result<Credentials> AssumeRoleWithWebIdentity(const Role& role, const std::string& token_file,
                                                const std::stop_token& stop) const;

  std::string region;
  std::string endpoint;  // Empty for Amazon's own.
};

// ECS and EKS Pod Identity name their endpoint in the environment.
bool HasContainerEndpoint();
Result<Credentials> AskContainerEndpoint(const std::stop_token& stop);

// Version 2 of EC2's instance metadata service.
Result<Credentials> AskInstanceMetadata(const std::stop_token& stop);

}  // namespace tidemark::aws
