// The embedded interpreter: starting it, holding its lock, owning its objects and carrying its errors.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <rppg_edge.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace rppg {

struct Failure : std::runtime_error {
  Failure(rppg_error code, const std::string& message) : std::runtime_error(message), code(code) {}
  rppg_error code;
};

// Starts Python, unless it runs already, and imports the SDK. Call it without the lock. Python is never finalised,
// because NumPy cannot be imported twice in one process.
void Start();

// Holds Python's lock. Everything below needs one.
class Gil {
 public:
  Gil();
  ~Gil() { PyGILState_Release(state_); }
  Gil(const Gil&) = delete;
  Gil& operator=(const Gil&) = delete;

 private:
  PyGILState_STATE state_;
};

struct Decref {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Object = std::unique_ptr<PyObject, Decref>;

// The module rppg_capi.bridge.
PyObject* Bridge();

// Throws Python's pending exception as a Failure.
[[noreturn]] void ThrowPending();

// Takes a new reference, or throws if the call that should have made it failed.
inline Object Own(PyObject* object) {
  if (!object) ThrowPending();
  return Object(object);
}

}  // namespace rppg
