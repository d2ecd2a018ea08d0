#pragma once

#include <string>

#include "base/http.h"
#include "base/uri.h"

namespace tidemark {

struct S3Config {
  std::string name;        // Of the place, without secrets.
  std::string bucket_url;  // With no slash at its end.
  std::string prefix;      // Of every key. Empty, or with a slash at its end.
  std::string session_token;
  std::string storage_class;
  HttpConfig http;

  // Takes what the URI lacks from the environment, and then from AWS's profile files.
  static Result<S3Config> Read(const Uri& uri);
};

// Refuses an S3 URI that would send this process's own credentials to an endpoint that its
// environment does not name.
Status CheckAwsCredentialsStay(const Uri& uri);

}  // namespace tidemark
