#include "feed/seal.h"

#include <absl/strings/escaping.h>

#include "base/cipher.h"
#include "base/text.h"
#include "feed/stored_format.h"

namespace tidemark {
namespace {

// The body is this, and then the checkpoint's start and its rest, each a line of Base64.
constexpr std::string_view kSealed = "sealed ";

std::string SealedLine(const std::string& key, std::string_view text) {
  return absl::Base64Escape(Encrypt(key, kSealed, text)) + "\n";
}

}  // namespace

std::string Sealer::Seal(std::string stored) {
  if (key_.empty()) return stored;
  const auto [start, rest] = splitter_.Split(stored);
  if (rest) rest_ = SealedLine(key_, *rest);
  return FrameStoredText(std::string(kSealed) + SealedLine(key_, start) + rest_, 2);
}

std::string MakeSealKey() { return RandomHex(64); }

Result<std::string> Unseal(const std::string& key, std::string stored) {
  TM_ASSIGN(std::string_view body, UnframeStored(stored));
  if (!ConsumePrefix(body, kSealed)) return stored;
  std::string plain;
  for (const std::string_view line : Split(Trim(body), '\n')) {
    std::string encrypted;
    const auto text = absl::Base64Unescape(std::string(line), &encrypted)
                          ? Decrypt(key, kSealed, encrypted)
                          : std::nullopt;
    if (!text) {
      return Error{"it is sealed with a key that the feed's own record does not have",
                   "restore the state directory from a newer copy, or create the feed again",
                   Retry::kNever};
    }
    plain += *text;
  }
  return plain;
}

}  // namespace tidemark
