#include "aws/settings.h"

#include <cstdlib>
#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "base/utf8.h"

namespace tidemark::aws {
namespace {

// Adds the settings under `[section]` that `profile` lacks. Returns whether there is that section.
Result<bool> ReadSection(const std::string& path, const std::string& section, Profile& profile) {
  // A service's HOME is often no directory that it may enter.
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) return false;
  TM_ASSIGN(const auto contents, ReadFile(path));
  std::string_view text = contents ? *contents : std::string_view();
  ConsumePrefix(text, kByteOrderMark);
  bool exists = false;
  bool is_inside = false;
  for (const std::string_view line : Split(text, '\n')) {
    const size_t equals = line.find('=');
    if (const std::string header = OneLine(line); header.starts_with('[')) {
      exists |= is_inside = header.starts_with("[" + section + "]");
    } else if (is_inside && equals != std::string::npos) {
      profile.settings.emplace(Lowercase(Trim(line.substr(0, equals))),
                               Trim(line.substr(equals + 1)));
    }
  }
  return exists;
}

}  // namespace

std::string Variable(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

std::string FirstOf(std::initializer_list<std::string> choices) {
  for (const std::string& choice : choices) {
    if (!choice.empty()) return choice;
  }
  return "";
}

Result<Profile> Profile::Read(const std::string& name) {
  const std::string home = Variable("HOME") + "/.aws/";
  Profile profile{FirstOf({name, Variable("AWS_PROFILE"), "default"})};
  const bool is_default = profile.name == "default";
  TM_ASSIGN(const bool has_credentials,
            ReadSection(FirstOf({Variable("AWS_SHARED_CREDENTIALS_FILE"), home + "credentials"}),
                        profile.name, profile));
  TM_ASSIGN(const bool has_config,
            ReadSection(FirstOf({Variable("AWS_CONFIG_FILE"), home + "config"}),
                        is_default ? profile.name : "profile " + profile.name, profile));
  if (is_default || has_credentials || has_config) return profile;
  return Error{"there are no credentials for the AWS profile " + Abbreviate(profile.name, 100),
               "correct AWS_PROFILE, or add it to ~/.aws/credentials or ~/.aws/config"};
}

std::string Profile::operator[](const std::string& setting) const {
  const auto found = settings.find(setting);
  return found == settings.end() ? "" : found->second;
}

std::string Profile::EndpointOf(const std::string& service) const {
  return FirstOf({Variable(("AWS_ENDPOINT_URL_" + service).c_str()), Variable("AWS_ENDPOINT_URL"),
                  (*this)["endpoint_url"]});
}

}  // namespace tidemark::aws
