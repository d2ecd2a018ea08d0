#pragma once

#include <string>

#include "aws/account.h"
#include "base/http.h"

// AWS's Signature Version 4. A URL must be in canonical form: it has a path, its parameters are
// sorted, each has an equals sign, and all is escaped as by PercentEncode.
namespace tidemark::aws {

struct Scope {
  std::string region;
  std::string service;
};

// Adds the signature's headers. It covers all of the request's headers.
void Sign(const Credentials& credentials, const Scope& scope, Timestamp now, HttpRequest& request);
// For HttpConfig::sign.
decltype(HttpConfig::sign) SignerFor(Account account, std::string service);

// The password with which `user` logs in to RDS at `host` and `port`, for 15 minutes.
std::string RdsToken(const Credentials& credentials, const std::string& region,
                     const std::string& host, const std::string& port, const std::string& user,
                     Timestamp now);

inline constexpr std::chrono::seconds kTokenLifetime{900};

// The OAUTHBEARER token for Amazon MSK.
std::string MskToken(const Credentials& credentials, const std::string& region, Timestamp now);

}  // namespace tidemark::aws
