#pragma once

#include <string>
#include <vector>

#include "aws/account.h"
#include "base/tls_settings.h"
#include "base/uri.h"

namespace tidemark {

// Says where an s3:// or a gs:// sink writes, and with which credentials.
struct S3Config {
  static std::vector<std::string_view> Parameters();
  // A setting that the URI lacks is taken from the environment, or else from AWS's profile files.
  static Result<S3Config> Read(const Uri& uri);

  std::string name;        // Names the location in messages. Holds no secret.
  std::string bucket_url;  // Does not end in a slash.
  std::string prefix;      // Starts every key. Is empty, or ends in a slash.
  std::string storage_class;
  bool is_google = false;
  aws::Account account;
  TlsSettings tls;
};

bool NamesBucket(const Uri& uri);

// Refuses an S3 URI that would send this process's own credentials to an endpoint that its
// environment does not name.
Status CheckAwsCredentialsStay(const Uri& uri);

}  // namespace tidemark
