#include "server/wire/scram.h"

#include <absl/strings/escaping.h>
#include <fmt/core.h>
#include <libpq-fe.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <algorithm>
#include <memory>

#include "base/text.h"

namespace tidemark::server {
namespace {

std::string ToBase64(const std::string& bytes) { return absl::Base64Escape(bytes); }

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

// libpq makes it, so that the password is normalized exactly as clients do it. For that it wants a
// connection object, and one whose options are invalid never connects.
Result<Verifier> Verifier::Of(const std::string& password) {
  const std::unique_ptr<PGconn, decltype(&PQfinish)> unconnected(PQconnectStart("="), PQfinish);
  const std::unique_ptr<char, decltype(&PQfreemem)> made(
      PQencryptPasswordConn(unconnected.get(), password.c_str(), "", "scram-sha-256"), PQfreemem);
  if (made == nullptr) return Error{"cannot hash the password", "check this system's OpenSSL"};
  // SCRAM-SHA-256$iterations:salt$stored key:server key
  std::string text = made.get();
  std::ranges::replace(text, '$', ':');
  const auto parts = Split(text, ':');
  TM_CHECK(parts.size() == 5);
  return Verifier{std::string(parts[1]), std::string(parts[2]), FromBase64(parts[3]),
                  FromBase64(parts[4])};
}

std::optional<std::string> ScramExchange::First(std::string_view mechanism,
                                                std::string_view message) {
  const std::string_view whole = message;
  const bool is_bound = mechanism == kBound && !binding_.empty();
  // With "y" the client says that it saw no offer of binding. If there was one, it was removed.
  const bool agrees =
      is_bound ? ConsumePrefix(message, "p=tls-server-end-point,,")
               : mechanism == kPlain && (ConsumePrefix(message, "n,,") ||
                                         (binding_.empty() && ConsumePrefix(message, "y,,")));
  auto fields = Split(message, ',');
  if (!agrees || fields.size() < 2 || !fields[0].starts_with("n=") ||
      !ConsumePrefix(fields[1], "r=")) {
    return std::nullopt;
  }
  nonce_.insert(0, fields[1]);
  const std::string header(whole.substr(0, whole.size() - message.size()));
  expected_ = fmt::format("c={},r={},", ToBase64(is_bound ? header + binding_ : header), nonce_);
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
  return "v=" + ToBase64(Sign(verifier_.server_key, transcript));
}

}  // namespace tidemark::server
