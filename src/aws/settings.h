#pragma once

#include <initializer_list>
#include <map>
#include <string>

#include "base/error.h"

// What this process's environment and AWS's profile files say.
namespace tidemark::aws {

// Empty if it is not set.
std::string Variable(const char* name);
// The first that is not empty.
std::string FirstOf(std::initializer_list<std::string> choices);

struct Profile {
  // An empty `name` means the environment's profile. Only the default one may be missing.
  static Result<Profile> Read(const std::string& name);

  // Empty if it is not set.
  std::string operator[](const std::string& setting) const;
  // The URL that the environment or this profile names for "S3" or "STS", if any.
  std::string EndpointOf(const std::string& service) const;

  std::string name;
  std::map<std::string, std::string> settings;
};

}  // namespace tidemark::aws
