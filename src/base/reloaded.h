#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace tidemark {

// A value that is made from files, and made again once they have changed. While the files
// cannot be used, the last value stays. Copies share the value. For any number of threads.
template <typename Value>
class Reloaded {
 public:
  // Returns a text that changes whenever the files do.
  using Read = std::function<Result<std::string>()>;
  using Make = std::function<Result<Value>(const std::string& text)>;

  Reloaded() = default;  // Has no value.

  // `name` is for the log.
  static Result<Reloaded> Load(std::string name, Read read, Make make) {
    TM_ASSIGN(std::string text, read());
    TM_ASSIGN(Value value, make(text));
    Reloaded loaded;
    loaded.state_.reset(new State{std::move(name), std::move(read), std::move(make),
                                  std::move(text), std::make_shared<Value>(std::move(value))});
    return loaded;
  }

  explicit operator bool() const { return state_ != nullptr; }

  // Reads the files on every call, and makes the value again if they have changed.
  std::shared_ptr<const Value> Get() const {
    State& state = *state_;
    const std::lock_guard lock(state.mutex);
    const Result<std::string> text = state.read();
    if (std::exchange(state.text, text.value_or("")) == text.value_or("")) return state.value;
    if (Result<Value> value = text ? state.make(*text) : text.error()) {
      state.value = std::make_shared<Value>(*std::move(value));
      LogInfo("{} has changed, and is read again", state.name);
    } else {
      LogWarning(value.error().In(state.name + " stays as it was"));
    }
    return state.value;
  }

 private:
  struct State {
    std::string name;
    Read read;
    Make make;
    std::string text;
    std::shared_ptr<const Value> value;
    std::mutex mutex;
  };

  std::shared_ptr<State> state_;
};

}  // namespace tidemark
