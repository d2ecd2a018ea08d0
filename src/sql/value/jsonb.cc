#include "sql/value/jsonb.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/json_string.h"
#include "base/text.h"
#include "sql/sqlstate.h"
#include "sql/value/numeric.h"
#include "sql/value/size.h"

namespace tidemark::sql::jsonb {
namespace {

// The kinds are listed in their sort order.
enum class Kind : uint8_t { kNull, kString, kNumber, kBool, kArray, kObject };

struct Node {
  Kind kind = Kind::kNull;
  std::string text;  // The value, if the node is a scalar.
  std::string name;  // The name, if the node is a member of an object.
  std::vector<Node> children;

  bool is_scalar() const { return kind < Kind::kArray; }
  const Node* Find(std::string_view wanted) const {
    const auto found = std::ranges::find(children, wanted, &Node::name);
    return kind != Kind::kObject || found == children.end() ? nullptr : &*found;
  }
};

// Of two members with one name, the later stays.
void SortMembers(std::vector<Node>& members) {
  std::ranges::reverse(members);
  std::ranges::stable_sort(members, {}, [](const Node& member) {
    return std::pair(member.name.size(), std::string_view(member.name));
  });
  members.erase(std::ranges::unique(members, {}, &Node::name).begin(), members.end());
}

// nlohmann's own tree would round long numbers, so TreeBuilder builds a tree from the parser's
// events. With a long double as the float type, the parser accepts numbers up to 1e4932.
using Json =
    nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t, long double>;

class TreeBuilder final : public Json::json_sax_t {
 public:
  Node TakeRoot() { return std::move(open_.front().children.front()); }
  const std::string& problem() const { return problem_; }
  Status CheckSize() const {
    if (parts_ <= kPartsMax) return CheckValueSize(bytes_);
    return SqlError(sqlstate::kLimitExceeded,
                    fmt::format("a jsonb holds at most {} values", kPartsMax),
                    "divide it among several rows, or use the type text");
  }

  bool null() override { return Add(Kind::kNull, "null"); }
  bool boolean(bool value) override { return Add(Kind::kBool, value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return Add(Kind::kNumber, std::to_string(value)); }
  bool number_unsigned(uint64_t value) override {
    return Add(Kind::kNumber, std::to_string(value));
  }
  bool number_float(long double /*value*/, const std::string& text) override {
    auto number = numeric::Parse(text);
    return number ? Add(Kind::kNumber, *std::move(number)) : Fail(number.error().cause);
  }
  bool string(std::string& value) override {
    return CheckText(value) && Add(Kind::kString, std::move(value));
  }
  bool key(std::string& name) override {
    name_ = std::move(name);
    return CheckText(name_);
  }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*count*/) override { return Open(Kind::kObject); }
  bool start_array(size_t /*count*/) override { return Open(Kind::kArray); }
  bool end_object() override {
    SortMembers(open_.back().children);
    return end_array();
  }
  bool end_array() override {
    open_[open_.size() - 2].children.push_back(std::move(open_.back()));
    open_.pop_back();
    return true;
  }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::detail::exception& /*error*/) override {
    return Fail(fmt::format("it goes wrong at byte {}", position));
  }

 private:
  bool Add(Kind kind, std::string text) {
    ++parts_;
    bytes_ += text.size();  // The text of a number such as 1e4000 is far longer than its input.
    open_.back().children.push_back({kind, std::move(text), std::exchange(name_, {})});
    return CheckSize().has_value();
  }
  bool Open(Kind kind) {
    open_.push_back({.kind = kind, .name = std::exchange(name_, {})});
    ++parts_;
    if (open_.size() > kDepthMax + 1) return Fail(fmt::format("it nests over {} deep", kDepthMax));
    return CheckSize().has_value();
  }
  bool CheckText(std::string_view text) {
    return text.find('\0') == std::string_view::npos || Fail("it holds \\u0000");
  }
  bool Fail(std::string problem) {
    problem_ = std::move(problem);
    return false;
  }

  std::vector<Node> open_{1};  // The first node holds the root as its child.
  std::string name_;
  std::string problem_;
  size_t parts_ = 0;
  size_t bytes_ = 0;
};

Result<Node> TryRead(std::string_view text) {
  TreeBuilder builder;
  if (Json::sax_parse(text, &builder)) return builder.TakeRoot();
  TM_TRY(builder.CheckSize());
  return SqlError(sqlstate::kBadText, fmt::format("\"{}\" is not valid JSON: {}",
                                                  Abbreviate(text, 60), builder.problem()));
}

Node Read(std::string_view value) { return TryRead(value).value_or(Node{.text = "null"}); }

// PostgreSQL has short escapes for two more characters than a feed's JSON has.
void WriteString(std::string_view text, Bytes& out) {
  if (text.find_first_of("\b\f") == std::string_view::npos) return AppendJsonString(text, out);
  out.Append(Json(text).dump());
}

void Write(const Node& node, bool trim_numbers, Bytes& out) {
  if (node.kind == Kind::kString) return WriteString(node.text, out);
  if (node.is_scalar()) return out.Append(trim_numbers ? numeric::TrimScale(node.text) : node.text);
  out.Append(node.kind == Kind::kObject ? '{' : '[');
  for (const Node& child : node.children) {
    if (&child != node.children.data()) out.Append(", ");
    if (node.kind == Kind::kObject) {
      WriteString(child.name, out);
      out.Append(": ");
    }
    Write(child, trim_numbers, out);
  }
  out.Append(node.kind == Kind::kObject ? '}' : ']');
}

std::string Format(const Node& node, bool trim_numbers = false) {
  Bytes out;
  Write(node, trim_numbers, out);
  return std::string(out.view());
}

int CompareNodes(const Node& left, const Node& right) {
  if (left.kind != right.kind) return left.kind < right.kind ? -1 : 1;
  if (left.kind == Kind::kNumber) return numeric::Compare(left.text, right.text);
  if (left.is_scalar()) return left.text.compare(right.text);
  if (left.children.size() != right.children.size()) {
    return left.children.size() < right.children.size() ? -1 : 1;
  }
  for (size_t at = 0; at < left.children.size(); ++at) {
    if (const int order = left.children[at].name.compare(right.children[at].name)) return order;
    if (const int order = CompareNodes(left.children[at], right.children[at])) return order;
  }
  return 0;
}

// Takes time in proportion to the product of the two sizes. After a stop, the result means nothing.
bool NodeContains(const Node& value, const Node& part, const std::stop_token& stop) {
  if (value.kind != part.kind) return false;
  if (value.is_scalar()) return CompareNodes(value, part) == 0;
  return std::ranges::all_of(part.children, [&](const Node& wanted) {
    return !stop.stop_requested() && std::ranges::any_of(value.children, [&](const Node& child) {
      return child.name == wanted.name && NodeContains(child, wanted, stop);
    });
  });
}

Node AsArray(Node node) {
  if (node.kind == Kind::kArray) return node;
  Node array{Kind::kArray};
  array.children.push_back(std::move(node));
  return array;
}

// Whether `child` is the member, or the string in an array, that `name` stands for.
bool IsNamed(const Node& parent, const Node& child, std::string_view name) {
  if (parent.kind == Kind::kObject) return child.name == name;
  return child.kind == Kind::kString && child.text == name;
}

}  // namespace

Result<std::string> Parse(std::string_view text) {
  TM_ASSIGN(const Node root, TryRead(text));
  return Format(root);
}

int Compare(std::string_view left, std::string_view right) {
  if (left == right) return 0;
  // In PostgreSQL an empty array at the top is below everything.
  if (left == "[]" || right == "[]") return left == "[]" ? -1 : 1;
  return CompareNodes(Read(left), Read(right));
}

std::string Normalize(std::string_view value) { return Format(Read(value), true); }

std::string_view TypeOf(std::string_view value) {
  constexpr std::array kNames{"object", "array", "string", "boolean", "boolean", "null", "number"};
  return kNames[std::min(std::string_view("{[\"tfn").find(value[0]), kNames.size() - 1)];
}

std::optional<std::string> AsText(std::string_view value) {
  if (value == "null") return std::nullopt;
  return value[0] == '"' ? Read(value).text : std::string(value);
}

std::optional<std::string> Member(std::string_view value, std::string_view name) {
  const Node root = Read(value);
  const Node* member = root.Find(name);
  return member == nullptr ? std::nullopt : std::optional(Format(*member));
}

std::optional<std::string> Element(std::string_view value, int64_t index) {
  if (value[0] == '{') return std::nullopt;
  const Node root = AsArray(Read(value));
  if (index < 0) index += std::ssize(root.children);
  if (index < 0 || index >= std::ssize(root.children)) return std::nullopt;
  return Format(root.children[index]);
}

Result<bool> Contains(std::string_view value, std::string_view part, const std::stop_token& stop) {
  const Node whole = Read(value);
  Node wanted = Read(part);
  if (whole.kind == Kind::kArray && wanted.is_scalar()) wanted = AsArray(std::move(wanted));
  const bool contains = NodeContains(whole, wanted, stop);
  if (stop.stop_requested()) return Stopped();
  return contains;
}

bool HasName(std::string_view value, std::string_view name) {
  const Node root = value[0] == '{' ? Read(value) : AsArray(Read(value));
  return std::ranges::any_of(root.children,
                             [&](const Node& child) { return IsNamed(root, child, name); });
}

Result<std::string> Concatenate(std::string_view left, std::string_view right) {
  const bool merges = left[0] == '{' && right[0] == '{';
  Node joined = merges ? Read(left) : AsArray(Read(left));
  Node added = merges ? Read(right) : AsArray(Read(right));
  std::ranges::move(added.children, std::back_inserter(joined.children));
  return Parse(Format(joined));  // Sorts the members, and checks the depth.
}

Result<std::string> Remove(std::string_view value, std::string_view name) {
  Node root = Read(value);
  if (root.is_scalar()) {
    return SqlError(sqlstate::kBadParameterValue, "cannot delete from a JSON scalar");
  }
  std::erase_if(root.children, [&](const Node& child) { return IsNamed(root, child, name); });
  return Format(root);
}

}  // namespace tidemark::sql::jsonb
