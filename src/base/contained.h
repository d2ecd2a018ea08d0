#pragma once

#include "base/error.h"

namespace tidemark {

// The error for the exception that is being handled.
Error CurrentException();

// Makes an exception in `function`, which returns a Result, its error. Every thread's work runs in
// this, so that an exception ends one feed or connection and not the process.
template <typename Function>
auto Contained(Function function) -> decltype(function()) {
  try {
    return function();
  } catch (...) {
    return CurrentException();
  }
}

}  // namespace tidemark
