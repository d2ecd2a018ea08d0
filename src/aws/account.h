#pragma once

#include <array>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "aws/issuers.h"
#include "base/uri.h"

namespace tidemark::aws {

// Whose credentials a URI asks for: its own keys or this process's, and then any roles. Equal
// accounts share their credentials throughout the process. For any number of threads.
struct Account {
  static constexpr std::array<std::string_view, 7> kParameters{
      "ASSUME_ROLE",      "AUTH",       "AWS_ACCESS_KEY_ID",
      "AWS_PROFILE",      "AWS_REGION", "AWS_SECRET_ACCESS_KEY",
      "AWS_SESSION_TOKEN"};

  // Reaches no server. Without AWS_REGION in the URI, the region is the one in `host`, if that is
  // one of Amazon's names, and else the environment's.
  static Result<Account> Read(const Uri& uri, std::string_view host = "");
  // Whether the URI has keys of its own, and so does not use this process's identity.
  static bool HasKeys(const Uri& uri);

  // Temporary credentials are renewed at half of their life. If that fails, they serve until they
  // expire. A retry may mend any error.
  Result<Credentials> GetCredentials(const std::stop_token& stop) const;
  // For when a service has called the credentials expired.
  void RenewSoon() const;
  // The URL that this process names for "S3" or "STS", if any.
  Result<std::string> EndpointOf(const std::string& service) const;

  Credentials keys;     // The URI's, if it has any.
  std::string profile;  // The URI's, if it names one.
  std::vector<Role> roles;
  std::string region;
};

}  // namespace tidemark::aws
