// The C functions. Each passes its arguments to the Python SDK, and copies the answer into plain structs.
#include <pthread.h>

#include <cmath>
#include <cstdio>
#include <deque>
#include <mutex>
#include <set>
#include <unordered_map>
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

// `name` is a literal. Its Python string is kept, because each frame asks for some twenty fields.
Object Field(const Object& owner, const char* name) {
  static auto& names = *new std::unordered_map<const char*, PyObject*>;
  PyObject*& kept = names[name];
  if (!kept) kept = Own(PyUnicode_InternFromString(name)).release();
  return Own(PyObject_GetAttr(owner.get(), kept));
}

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
  static auto& kept = *new std::set<std::string, std::less<>>;
  const char* text = Checked(PyUnicode_AsUTF8(value.get()));
  const auto found = kept.find(text);
  return (found == kept.end() ? kept.emplace(text).first : found)->c_str();
}

template <typename Visit>
void ForEach(const Object& sequence, Visit visit) {
  const Py_ssize_t count = Checked(PySequence_Size(sequence.get()));
  for (Py_ssize_t index = 0; index < count; ++index) visit(Own(PySequence_GetItem(sequence.get(), index)));
}

bool IsTrue(const Object& value) { return value.get() == Py_True; }

template <typename T>
void CopyBoxId(const Object& from, T& to) {
  const Object box_id = Field(from, "box_id");
  to.has_box_id = !IsNone(box_id);
  if (to.has_box_id) to.box_id = Integer(box_id);
}

rppg_vitals Vitals(const Object& owner) {
  const Object reasons = Field(owner, "why_missing");
  auto number = [&](const char* name) { return Number(Field(owner, name)); };
  auto why = [&](const char* name) { return Lasting(Own(PyObject_CallMethod(reasons.get(), "get", "ss", name, ""))); };
  return {Lasting(Field(owner, "status")),
          number("heart_rate_bpm"),
          number("confidence"),
          number("respiration_bpm"),
          number("rmssd_ms"),
          number("sdnn_ms"),
          {why("respiration_bpm"), why("rmssd_ms"), why("sdnn_ms")},
          {}};
}

rppg_guidance Guidance(const Object& from) {
  auto text = [&](const char* name) { return Lasting(Field(from, name)); };
  return {text("code"), text("status"), text("text"), text("advice"), {}};
}

rppg_face Face(const Object& from) {
  rppg_face to{};
  to.face_id = Integer(Field(from, "face_id"));
  to.x_px = Number(Field(from, "x_px"));
  to.y_px = Number(Field(from, "y_px"));
  to.size_px = Number(Field(from, "size_px"));
  to.roll_rad = Number(Field(from, "roll_rad"));
  to.visible = IsTrue(Field(from, "visible"));
  CopyBoxId(from, to);
  return to;
}

// What a call that fails leaves: no NULL string, and no number that could pass for a measurement.
void Clear(rppg_readings& readings) {
  readings = {};
  readings.guidance = {"", "", "", "", {}};
}

void Clear(rppg_spot_check_state& state) {
  state = {};
  state.status = state.guidance = state.advice = state.code = "";
  state.result = {"", NAN, NAN, NAN, NAN, NAN, {"", "", ""}, {}};
  state.face_id = -1;
  state.lowest_bpm = state.highest_bpm = state.trusted_s = NAN;
  Clear(state.readings);
}

// One of bridge.py's handles, and the memory behind its latest answer.
class Handle {
 public:
  std::mutex turn;  // taken before Python's lock
  Object target;

  Object Push(const rppg_frame& frame) {
    if (frame.box_count) Given(frame.boxes, "boxes");
    const auto address = [](const void* pointer) { return static_cast<unsigned long long>(uintptr_t(pointer)); };
    const auto count = static_cast<Py_ssize_t>(frame.box_count);
    return Own(PyObject_CallMethod(target.get(), "push", "(zii(KKK)(nnn)zi)dKKn", frame.pixel_format,
                                   frame.width, frame.height, address(frame.planes[0]), address(frame.planes[1]),
                                   address(frame.planes[2]), frame.strides[0], frame.strides[1], frame.strides[2],
                                   frame.matrix, int{frame.full_range}, frame.time_s, address(frame.boxes),
                                   address(frame.box_ids), count));
  }

  Object Call(const char* method) { return Own(PyObject_CallMethod(target.get(), method, nullptr)); }

  void Keep(const Object& answer, rppg_readings& to) {
    readings_.clear();
    series_.clear();
    faces_.clear();
    ForEach(Field(answer, "readings"), [&](const Object& reading) { readings_.push_back(Reading(reading)); });
    ForEach(Field(answer, "faces"), [&](const Object& face) { faces_.push_back(Face(face)); });
    to.items = readings_.data();
    to.count = readings_.size();
    to.left_out_count = Integer(Field(answer, "left_out_count"));
    to.faces = faces_.data();
    to.face_count = faces_.size();
    to.guidance = Guidance(Field(answer, "guidance"));
  }

  void Keep(const Object& answer, rppg_spot_check_state& to) {
    Keep(answer, to.readings);
    to.status = to.readings.guidance.status;
    to.guidance = to.readings.guidance.text;
    to.advice = to.readings.guidance.advice;
    to.code = to.readings.guidance.code;
    const Object state = Field(answer, "state"), face = Field(state, "face"), result = Field(state, "result");
    to.progress = Number(Field(state, "progress"));
    to.has_face = !IsNone(face);
    if (to.has_face) to.face_id = Integer(Field(face, "face_id"));
    to.has_result = !IsNone(result);
    if (!to.has_result) return;
    to.result = Vitals(result);
    to.lowest_bpm = Number(Field(result, "lowest_bpm"));
    to.highest_bpm = Number(Field(result, "highest_bpm"));
    to.trusted_s = Number(Field(result, "trusted_s"));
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
    const Object status = Field(from, "status"), box = Field(from, "box");
    to.guidance = Lasting(Field(status, "guidance"));
    to.advice = Lasting(Field(status, "advice"));
    to.box = {NAN, NAN, NAN, NAN};
    if (!IsNone(box)) Checked(PyArg_ParseTuple(box.get(), "dddd", &to.box.x, &to.box.y, &to.box.width, &to.box.height));
    CopyBoxId(from, to);
    const auto &pulse = Series(Field(from, "pulse")), &beats = Series(Field(from, "beat_times_s"));
    to.pulse = pulse.data();
    to.pulse_times_s = Series(Field(from, "pulse_times_s")).data();
    to.pulse_count = pulse.size();
    to.beat_times_s = beats.data();
    to.beat_count = beats.size();
    return to;
  }

  std::vector<rppg_reading> readings_;
  std::vector<rppg_face> faces_;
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

template <typename T, typename Ask>
rppg_error Answer(Handle* handle, T* out, const char* name, Ask ask) {
  if (out) Clear(*out);
  return With(handle, [&] {
    T& to = Given(out, name);
    handle->Keep(ask(), to);
  });
}

rppg_error SetRegion(Handle* handle, rppg_box region) {
  return With(handle, [&] {
    const auto [x, y, width, height] = region;
    Own(PyObject_CallMethod(handle->target.get(), "set_region", "dddd", x, y, width, height));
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

const char* rppg_version() { return RPPG_VERSION_STRING; }

rppg_error rppg_monitor_create(const rppg_options* options, rppg_monitor** monitor) {
  return Create(options, nullptr, monitor);
}

rppg_error rppg_monitor_set_region(rppg_monitor* monitor, rppg_box region) { return SetRegion(monitor, region); }

rppg_error rppg_monitor_push(rppg_monitor* monitor, const rppg_frame* frame, rppg_readings* readings) {
  return Answer(monitor, readings, "readings", [&] { return monitor->Push(Given(frame, "frame")); });
}

rppg_error rppg_monitor_flush(rppg_monitor* monitor, rppg_readings* readings) {
  return Answer(monitor, readings, "readings", [&] { return monitor->Call("flush"); });
}

void rppg_monitor_destroy(rppg_monitor* monitor) { Destroy(monitor); }

rppg_error rppg_spot_check_create(const rppg_options* options, double duration_s, rppg_spot_check** check) {
  return Create(options, &duration_s, check);
}

rppg_error rppg_spot_check_set_region(rppg_spot_check* check, rppg_box region) { return SetRegion(check, region); }

rppg_error rppg_spot_check_push(rppg_spot_check* check, const rppg_frame* frame, rppg_spot_check_state* state) {
  return Answer(check, state, "state", [&] { return check->Push(Given(frame, "frame")); });
}

rppg_error rppg_spot_check_flush(rppg_spot_check* check, rppg_spot_check_state* state) {
  return Answer(check, state, "state", [&] { return check->Call("flush"); });
}

rppg_error rppg_spot_check_reset(rppg_spot_check* check) {
  return With(check, [&] { check->Call("reset"); });
}

void rppg_spot_check_destroy(rppg_spot_check* check) { Destroy(check); }

// A program that was linked before the library had a SONAME still loads it, and its structs are too small to fill.
// Such a program asks for no symbol version, so the loader gives it the oldest: these, which refuse it a handle.
extern "C" RPPG_API rppg_error rppg_refuse_old_monitor(const rppg_options*, void** handle) {
  return Guarded([&] {
    if (handle) *handle = nullptr;
    throw Failure(RPPG_ERROR_BACKEND, "this program was compiled with the rppg_edge.h of 0.2.0; compile it again");
  });
}

extern "C" RPPG_API rppg_error rppg_refuse_old_check(const rppg_options* options, double, void** handle) {
  return rppg_refuse_old_monitor(options, handle);
}

asm(".symver rppg_refuse_old_monitor, rppg_monitor_create@RPPG_EDGE_0");
asm(".symver rppg_refuse_old_check, rppg_spot_check_create@RPPG_EDGE_0");
