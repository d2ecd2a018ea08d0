#pragma once

#include <string>

#include "base/http.h"
#include "base/uri.h"

namespace tidemark {

// Says where an S3 sink writes, and with which credentials.
struct S3Config {
  // Beside those of TLS.
  static constexpr std::array<std::string_view, 8> kParameters{"AUTH",
                                                               "AWS_ACCESS_KEY_ID",
                                                               "AWS_SECRET_ACCESS_KEY",
                                                               "AWS_SESSION_TOKEN",
                                                               "AWS_PROFILE",
                                                               "AWS_ENDPOINT",
                                                               "AWS_REGION",
                                                               "S3_STORAGE_CLASS"};

  std::string name;        // Names the location in messages. Holds no secret.
  std::string bucket_url;  // Does not end in a slash.
  std::string prefix;      // Starts every key. Is empty, or ends in a slash.
  std::string session_token;
  std::string storage_class;
  HttpConfig http;

  // A setting that the URI lacks is taken from the environment, or else from AWS's profile files.
  static Result<S3Config> Read(const Uri& uri);
};

// Refuses an S3 URI that would send this process's own credentials to an endpoint that its
// environment does not name.
Status CheckAwsCredentialsStay(const Uri& uri);

}  // namespace tidemark
