#pragma once

#include <map>
#include <optional>
#include <stop_token>
#include <string>

#include "base/error.h"

// A PostgreSQL's address: libpq's URI or connection string, which may also have ${file:PATH} and,
// in a URI, aws_iam=true with the parameters of an AWS account.
namespace tidemark::pg {

// The settings that libpq reads in an address, by keyword, without libpq's defaults. No file is
// read.
using ConnectionSettings = std::map<std::string, std::string>;
std::optional<ConnectionSettings> ParseConnectionString(const std::string& text);

// Refuses a SOURCE that libpq cannot read, or would misread, without quoting any of it.
Status CheckSourceSyntax(const std::string& written);

// The hosts, ports and database of `source`, without secrets.
std::string LabelOfSource(const std::string& source);

// Whether a connection to `source` would sign in with this process's own AWS credentials.
bool UsesOwnAwsIdentity(const std::string& source);

// What one connection signs in with.
struct Login {
  // Reads the address's files, and makes a token for RDS if it asks for one.
  static Result<Login> For(const std::string& source, const std::stop_token& stop);

  std::string address;  // For libpq.
  std::string token;    // The password, if not empty.
};

}  // namespace tidemark::pg
