// The C functions. Each passes its arguments to the Python SDK, and copies the answer into plain structs.
#include <pthread.h>

#include <cmath>
#include <cstdio>
#include <deque>
#include <mutex>
#include <unordered_set>
#include <vector>

#include "interpreter.h"

namespace rppg {
namespace {

thread_local char last_error[1024];

// Runs one API call, so that nothing thrown reaches the host.
template <typename Call>
rppg_error Guarded(Call call) noexcept {
  int cancel_state;  // a thread that is cancelled inside Python would keep its lock for ever
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  rppg_error code = RPPG_OK;
  auto fail = [&](rppg_error kind, const char* message) {
    code = kind;
    std::snprintf(last_error, sizeof last_error, "%s", message);
  };
  try {
    call();
  } catch (const Failure& failure) {
    fail(failure.code, failure.what());
  } catch (const std::exception& error) {
    fail(RPPG_ERROR_INTERNAL, error.what());
  } catch (...) {
    fail(RPPG_ERROR_INTERNAL, "an unknown C++ exception");
  }
  pthread_setcancelstate(cancel_state, nullptr);
  return code;
}

template <typename T>
T& Given(T* pointer, const char* name) {
  if (!pointer) throw Failure(RPPG_ERROR_INPUT, std::string(name) + " is NULL; pass a valid pointer");
  return *pointer;
}

Object Field(const Object& owner, const char* name) { return Own(PyObject_GetAttrString(owner.get(), name)); }

bool IsNone(const Object& value) { return value.get() == Py_None; }

template <typename T>
T Checked(T value) {
  if (PyErr_Occurred()) ThrowPending();
  return value;
}

double Number(const Object& value) { return IsNone(value) ? NAN : Checked(PyFloat_AsDouble(value.get())); }

int64_t Integer(const Object& value) { return Checked(PyLong_AsLongLong(value.get())); }

// There are only a few dozen such strings. Python's lock guards the set, which outlives threads that run at exit.
const char* Lasting(const Object& value) {
  static auto& kept = *new std::unordered_set<std::string>;
  const char* text = Checked(PyUnicode_AsUTF8(value.get()));
  return kept.emplace(text).first->c_str();
}

template <typename Visit>
void ForEach(const Object& sequence, Visit visit) {
  const Py_ssize_t count = Checked(PySequence_Size(sequence.get()));
  for (Py_ssize_t index = 0; index < count; ++index) visit(Own(PySequence_GetItem(sequence.get(), index)));
}

rppg_vitals Vitals(const Object& owner) {
  auto number = [&](const char* name) { return Number(Field(owner, name)); };
  return {Lasting(Field(owner, "status")), number("heart_rate_bpm"), number("confidence"),
          number("respiration_bpm"),       number("rmssd_ms"),       number("sdnn_ms")};
}

// A Monitor or a SpotCheck, and the memory behind its latest answer.
class Handle {
 public:
  std::mutex turn;  // taken before Python's lock
  Object target;

  Object Push(const rppg_frame& frame) {
    if (frame.box_count) Given(frame.boxes, "boxes");
    const auto address = [](const void* pointer) { return static_cast<unsigned long long>(uintptr_t(pointer)); };
    const auto count = static_cast<Py_ssize_t>(frame.box_count);
    return Own(PyObject_CallMethod(Bridge(), "push", "O(zii(KKK)(nnn)zi)dKKn", target.get(), frame.pixel_format,
                                   frame.width, frame.height, address(frame.planes[0]), address(frame.planes[1]),
                                   address(frame.planes[2]), frame.strides[0], frame.strides[1], frame.strides[2],
                                   frame.matrix, int{frame.full_range}, frame.time_s, address(frame.boxes),
                                   address(frame.box_ids), count));
  }

  Object Call(const char* method) { return Own(PyObject_CallMethod(target.get(), method, nullptr)); }

  rppg_readings Keep(const Object& readings) {
    readings_.clear();
    series_.clear();
    ForEach(readings, [&](const Object& reading) { readings_.push_back(Reading(reading)); });
    return {readings_.data(), readings_.size(), 0};
  }

 private:
  const std::vector<double>& Series(const Object& values) {
    auto& series = series_.emplace_back();
    ForEach(values, [&](const Object& value) { series.push_back(Number(value)); });
    return series;
  }

  rppg_reading Reading(const Object& from) {
    rppg_reading to{};
    to.face_id = Integer(Field(from, "face_id"));
    to.time_s = Number(Field(from, "time_s"));
    to.vitals = Vitals(from);
    const Object status = Field(from, "status"), box = Field(from, "box"), box_id = Field(from, "box_id");
    to.guidance = Lasting(Field(status, "guidance"));
    to.advice = Lasting(Field(status, "advice"));
    to.box = {NAN, NAN, NAN, NAN};
    if (!IsNone(box)) Checked(PyArg_ParseTuple(box.get(), "dddd", &to.box.x, &to.box.y, &to.box.width, &to.box.height));
    to.has_box_id = !IsNone(box_id);
    if (to.has_box_id) to.box_id = Integer(box_id);
    const auto &pulse = Series(Field(from, "pulse")), &beats = Series(Field(from, "beat_times_s"));
    to.pulse = pulse.data();
    to.pulse_times_s = Series(Field(from, "pulse_times_s")).data();
    to.pulse_count = pulse.size();
    to.beat_times_s = beats.data();
    to.beat_count = beats.size();
    return to;
  }

  std::vector<rppg_reading> readings_;
  std::deque<std::vector<double>> series_;
};

template <typename T>
rppg_error Create(const rppg_options* options, const double* duration_s, T** out) {
  return Guarded([&] {
    Given(out, "the place for the handle") = nullptr;
    const rppg_options given = options ? *options : rppg_options{};
    Start();
    Gil gil;
    auto handle = std::make_unique<T>();
    const Object duration = Own(duration_s ? PyFloat_FromDouble(*duration_s) : Py_NewRef(Py_None));
    handle->target = Own(PyObject_CallMethod(Bridge(), "create", "yyyiO", given.model, given.backend, given.detector,
                                             given.max_faces, duration.get()));
    *out = handle.release();
  });
}

template <typename Call>
rppg_error With(Handle* handle, Call call) {
  return Guarded([&] {
    std::lock_guard turn(Given(handle, "the handle").turn);
    Gil gil;
    call();
  });
}

template <typename T>
void Destroy(T* handle) {
  if (!handle) return;
  Guarded([&] {
    Gil gil;
    std::unique_ptr<T>(handle)->Call("close");
  });
}

}  // namespace
}  // namespace rppg

using namespace rppg;

struct rppg_monitor : Handle {};
struct rppg_spot_check : Handle {};

const char* rppg_last_error() { return last_error; }

const char* rppg_version() { return RPPG_VERSION; }

rppg_error rppg_monitor_create(const rppg_options* options, rppg_monitor** monitor) {
  return Create(options, nullptr, monitor);
}

rppg_error rppg_monitor_push(rppg_monitor* monitor, const rppg_frame* frame, rppg_readings* readings) {
  if (readings) *readings = {};
  return With(monitor, [&] {
    rppg_readings& out = Given(readings, "readings");
    out = monitor->Keep(monitor->Push(Given(frame, "frame")));
    out.left_out_count = Checked(PySequence_Size(Field(monitor->target, "left_out").get()));
  });
}

rppg_error rppg_monitor_flush(rppg_monitor* monitor, rppg_readings* readings) {
  if (readings) *readings = {};
  return With(monitor, [&] {
    rppg_readings& out = Given(readings, "readings");
    out = monitor->Keep(monitor->Call("flush"));
  });
}

void rppg_monitor_destroy(rppg_monitor* monitor) { Destroy(monitor); }

rppg_error rppg_spot_check_create(const rppg_options* options, double duration_s, rppg_spot_check** check) {
  return Create(options, &duration_s, check);
}

rppg_error rppg_spot_check_push(rppg_spot_check* check, const rppg_frame* frame, rppg_spot_check_state* state) {
  if (state) *state = {0, "", "", "", "", false, false, {"", NAN, NAN, NAN, NAN, NAN}, {}};
  return With(check, [&] {
    rppg_spot_check_state& to = Given(state, "state");
    const Object from = check->Push(Given(frame, "frame")), result = Field(from, "result");
    to.progress = Number(Field(from, "progress"));
    to.status = Lasting(Field(from, "status"));
    to.guidance = Lasting(Field(from, "guidance"));
    to.advice = Lasting(Field(from, "advice"));
    to.code = Lasting(Field(from, "code"));
    to.has_face = !IsNone(Field(from, "face"));
    to.has_result = !IsNone(result);
    if (to.has_result) to.result = Vitals(result);
    to.readings = check->Keep(Field(from, "readings"));
  });
}

rppg_error rppg_spot_check_reset(rppg_spot_check* check) {
  return With(check, [&] { check->Call("reset"); });
}

void rppg_spot_check_destroy(rppg_spot_check* check) { Destroy(check); }
