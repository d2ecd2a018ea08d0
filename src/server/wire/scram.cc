#include "server/wire/scram.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <libpq-fe.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "base/text.h"

namespace tidemark::server {
namespace {

// Returns an empty string if `text` is not base64.
std::string FromBase64(std::string_view text) {
  std::string bytes;
  return absl::Base64Unescape({text.data(), text.size()}, &bytes) ? bytes : "";
}

const uint8_t* Unsigned(const std::string& bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

std::string Sign(const std::string& key, const std::string& text) {
  std::string signature(SHA256_DIGEST_LENGTH, '\0');
  TM_CHECK(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), Unsigned(text), text.size(),
                reinterpret_cast<uint8_t*>(signature.data()), nullptr) != nullptr);
  return signature;
}

}  // namespace

// libpq computes the verifier, so that the password is normalized exactly as clients normalize it.
// libpq needs a connection object for this. The one made here has invalid options, so it never
// connects.
Result<Verifier> Verifier::Of(const std::string& password) {
  const std::unique_ptr<PGconn, decltype(&PQfinish)> unconnected(PQconnectStart("="), PQfinish);
  const std::unique_ptr<char, decltype(&PQfreemem)> made(
      PQencryptPasswordConn(unconnected.get(), password.c_str(), "", "scram-sha-256"), PQfreemem);
  if (made == nullptr) return Error{"cannot hash the password", "check this system's OpenSSL"};
  // SCRAM-SHA-256$iterations:salt$stored key:server key
  const std::vector<std::string> parts = absl::StrSplit(made.get(), absl::ByAnyChar("$:"));
  TM_CHECK(parts.size() == 5);
  return Verifier{parts[1], parts[2], FromBase64(parts[3]), FromBase64(parts[4])};
}

std::optional<std::string> ScramExchange::First(std::string_view mechanism,
                                                std::string_view message) {
  const std::string_view whole = message;
  const bool is_bound = mechanism == kBound && !binding_.empty();
  // With "y" the client says that it saw no offer of channel binding. If the server did make the
  // offer, then someone has removed it on the way, and the login must fail.
  const bool agrees =
      is_bound ? ConsumePrefix(message, "p=tls-server-end-point,,")
               : mechanism == kPlain && (ConsumePrefix(message, "n,,") ||
                                         (binding_.empty() && ConsumePrefix(message, "y,,")));
  const std::vector<std::string> fields = absl::StrSplit(std::string(message), ',');
  if (!agrees || fields.size() < 2 || !fields[0].starts_with("n=") ||
      !fields[1].starts_with("r=")) {
    return std::nullopt;
  }
  nonce_.insert(0, fields[1].substr(2));
  const std::string header(whole.substr(0, whole.size() - message.size()));
  expected_ =
      fmt::format("c={},r={},", absl::Base64Escape(is_bound ? header + binding_ : header), nonce_);
  std::string answer = fmt::format("r={},s={},i={}", nonce_, verifier_.salt, verifier_.iterations);
  transcript_ = fmt::format("{},{},", message, answer);
  return answer;
}

std::optional<std::string> ScramExchange::Final(std::string_view message) const {
  const size_t proof_at = message.rfind(",p=");
  if (expected_.empty() || !message.starts_with(expected_) || proof_at == std::string_view::npos) {
    return std::nullopt;
  }
  const std::string transcript = transcript_ + std::string(message.substr(0, proof_at));
  const std::string proof = FromBase64(message.substr(proof_at + 3));
  std::string client_key = Sign(verifier_.stored_key, transcript);
  if (proof.size() != client_key.size()) return std::nullopt;
  std::ranges::transform(client_key, proof, client_key.begin(), std::bit_xor<char>());
  std::array<uint8_t, SHA256_DIGEST_LENGTH> stored_key{};
  SHA256(Unsigned(client_key), client_key.size(), stored_key.data());
  if (CRYPTO_memcmp(stored_key.data(), verifier_.stored_key.data(), stored_key.size()) != 0) {
    return std::nullopt;
  }
  return "v=" + absl::Base64Escape(Sign(verifier_.server_key, transcript));
}

}  // namespace tidemark::server
