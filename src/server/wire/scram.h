#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

// The server's side of SCRAM-SHA-256 (RFC 5802 and 7677), with or without channel binding.
namespace tidemark::server {

// Holds what the server needs to check a password. A verifier cannot itself be used to log in.
struct Verifier {
  static Result<Verifier> Of(const std::string& password);

  std::string iterations;
  std::string salt;  // In base64.
  std::string stored_key;
  std::string server_key;
};

// Checks the password of one login. Each step takes a message of the client and returns the
// server's answer, or nothing if the login has failed.
class ScramExchange {
 public:
  static constexpr std::string_view kPlain = "SCRAM-SHA-256";
  static constexpr std::string_view kBound = "SCRAM-SHA-256-PLUS";

  // `binding` is empty unless the server offers kBound.
  ScramExchange(const Verifier& verifier, std::string binding, std::string server_nonce)
      : verifier_(verifier), binding_(std::move(binding)), nonce_(std::move(server_nonce)) {}

  std::optional<std::string> First(std::string_view mechanism, std::string_view message);
  std::optional<std::string> Final(std::string_view message) const;

 private:
  const Verifier& verifier_;
  const std::string binding_;
  std::string nonce_;
  std::string expected_;  // How the client's final message must start.
  std::string transcript_;
};

}  // namespace tidemark::server
