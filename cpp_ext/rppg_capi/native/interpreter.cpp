#include "interpreter.h"

#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>

namespace rppg {
namespace {

constexpr char kBlasThreads[] = "OPENBLAS_NUM_THREADS";

PyObject* bridge = nullptr;
bool python_is_ours = false;

// PyGILState_Ensure would otherwise make and free a thread's state, with its frame stack, on every call.
class KeptThreadState {
 public:
  KeptThreadState() : state_(PyGILState_Ensure()), thread_(PyEval_SaveThread()) {}
  ~KeptThreadState() {
    if (getpid() != process_) return;  // in a forked child, the lock may belong to a thread that is gone
    PyEval_RestoreThread(thread_);
    PyGILState_Release(state_);
  }

 private:
  pid_t process_ = getpid();
  PyGILState_STATE state_;
  PyThreadState* thread_;
};

std::string Executable() {
  const char* named = std::getenv("RPPG_EDGE_PYTHON");
  return named && *named ? named : RPPG_PYTHON;
}

void Require(PyStatus status) {
  if (!PyStatus_Exception(status)) return;
  throw Failure(RPPG_ERROR_BACKEND, "cannot start " + Executable() + " (" + (status.err_msg ? status.err_msg : "") +
                                        "); check that it runs, and that PYTHONHOME is unset");
}

void Initialise() {
  if (access(Executable().c_str(), X_OK) != 0) {
    throw Failure(RPPG_ERROR_BACKEND, "there is no Python at " + Executable() +
                                          "; set RPPG_EDGE_PYTHON to the Python " PY_VERSION " that has rppg-edge");
  }
  static bool tried = false;
  if (tried) throw Failure(RPPG_ERROR_BACKEND, "Python failed to start, and cannot be started twice; restart");
  tried = true;

  // Extension modules look for Python's symbols globally, where a host that loads us as a plugin has not put them.
  if (Dl_info library; dladdr(reinterpret_cast<void*>(&Py_IsInitialized), &library)) {
    dlopen(library.dli_fname, RTLD_NOW | RTLD_GLOBAL | RTLD_NOLOAD);
  }
  // The isolated configuration leaves the host's locale, streams and signals alone.
  PyPreConfig early;
  PyPreConfig_InitIsolatedConfig(&early);
  early.utf8_mode = 1;
  Require(Py_PreInitialize(&early));
  PyConfig config;
  PyConfig_InitIsolatedConfig(&config);
  std::unique_ptr<PyConfig, decltype(&PyConfig_Clear)> clear(&config, PyConfig_Clear);
  // Packages are found where that Python finds them from a shell.
  config.isolated = 0;
  config.use_environment = config.user_site_directory = 1;
  Require(PyConfig_SetBytesString(&config, &config.executable, Executable().c_str()));

  // Even so, the first import of _signal takes SIGINT if it has no handler. And from Python 3.14, PYTHONFAULTHANDLER
  // takes the crash handlers and this thread's signal stack, whatever the configuration says. Undo both now.
  struct sigaction interrupt;
  stack_t signal_stack;
  sigaction(SIGINT, nullptr, &interrupt);
  sigaltstack(nullptr, &signal_stack);
  Require(Py_InitializeFromConfig(&config));
  Py_XDECREF(PyImport_ImportModule("_signal"));
  PyErr_Clear();
  if (Object faults{PyImport_ImportModule("faulthandler")}) {
    Py_XDECREF(PyObject_CallMethod(faults.get(), "disable", nullptr));
  }
  PyErr_Clear();
  sigaltstack(&signal_stack, nullptr);
  if (interrupt.sa_handler == SIG_DFL) sigaction(SIGINT, &interrupt, nullptr);
  python_is_ours = true;
  PyEval_SaveThread();
}

std::string Text(PyObject* object) {
  Object text(PyObject_Str(object));
  Object bytes(text ? PyUnicode_AsEncodedString(text.get(), "utf-8", "backslashreplace") : nullptr);
  PyErr_Clear();
  return bytes ? PyBytes_AsString(bytes.get()) : "an error that cannot be shown";
}

Object TakeException() {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return Object(value ? value : Py_NewRef(Py_None));
}

}  // namespace

void Start() {
  static std::mutex starting;
  std::lock_guard turn(starting);
  if (bridge) return;
  static bool failed = false;  // a start that broke off half way may count as initialised
  if (failed || !Py_IsInitialized()) {
    failed = true;
    Initialise();
    failed = false;
  }
  Gil gil;
  // NumPy and OpenCV would each start a BLAS thread per core in the host, which spin at first and have no work here.
  const bool limited = !std::getenv(kBlasThreads) && setenv(kBlasThreads, "1", 0) == 0;
  Object module(PyImport_ImportModule("rppg_capi.bridge"));
  if (limited) unsetenv(kBlasThreads);
  if (!module || !Object(PyObject_CallMethod(module.get(), "start", "s", RPPG_VERSION_STRING))) {
    throw Failure(RPPG_ERROR_BACKEND, "cannot load rppg-edge in " + Executable() + " (" + Text(TakeException().get()) +
                                          "); install what is missing there, or set RPPG_EDGE_PYTHON");
  }
  bridge = module.release();
}

Gil::Gil() {
  // A host's own interpreter may be finalised before the thread ends.
  if (python_is_ours) thread_local KeptThreadState kept;
  state_ = PyGILState_Ensure();
}

PyObject* Bridge() { return bridge; }

void ThrowPending() {
  Object error = TakeException();
  Object described(PyObject_CallMethod(bridge, "describe", "(O)", error.get()));
  int code;
  PyObject* message;
  if (described && PyArg_ParseTuple(described.get(), "iO", &code, &message)) {
    throw Failure(static_cast<rppg_error>(code), Text(message));
  }
  PyErr_Clear();
  throw Failure(RPPG_ERROR_INTERNAL, Text(error.get()));
}

}  // namespace rppg
