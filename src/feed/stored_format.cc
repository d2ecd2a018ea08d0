#include "feed/stored_format.h"

#include "base/dump_json.h"
#include "base/framing.h"

namespace tidemark {
namespace {

constexpr StoredFormat kNewestFormat{"tidemark-feed", 2};

}  // namespace

Error StoredIsDamaged() {
  return {"it is damaged",
          "restore it from a copy; or drop the feed's slot with tidemark drop --slot, remove the "
          "state directory, and create the feed again",
          Retry::kNever};
}

std::string FrameStored(nlohmann::json value, unsigned version) {
  // Only an error's text can be invalid UTF-8, so DumpJson alters nothing else.
  return FrameStoredText(DumpJson(std::move(value)) + "\n", version);
}

std::string FrameStoredText(std::string_view body, unsigned version) {
  return Frame({kNewestFormat.name, version}, body);
}

Result<std::string_view> UnframeStored(std::string_view stored) {
  TM_ASSIGN(const auto body, Unframe(kNewestFormat, stored));
  if (!body) return StoredIsDamaged();
  return *body;
}

}  // namespace tidemark
