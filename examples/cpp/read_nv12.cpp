// Reads heart rate from raw NV12 frames on standard input:
//
//   ffmpeg -i face.mp4 -f rawvideo -pix_fmt nv12 - | read_nv12 640 480 30 [SPOT_CHECK_SECONDS]
#include <rppg_edge.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <vector>

// Stands in for your camera. A real one gives each frame's capture time, and usually pads its rows.
class Camera {
 public:
  Camera(int width, int height, double rate_hz) : pixels_(size_t(width) * height * 3 / 2), rate_hz_(rate_hz) {
    frame_.pixel_format = "nv12";
    frame_.width = width;
    frame_.height = height;
    frame_.planes[0] = pixels_.data();
    frame_.planes[1] = pixels_.data() + size_t(width) * height;
    frame_.strides[0] = frame_.strides[1] = width;
  }

  const rppg_frame* Next() {
    if (std::fread(pixels_.data(), pixels_.size(), 1, stdin) != 1) return nullptr;
    frame_.time_s = count_++ / rate_hz_;
    return &frame_;
  }

 private:
  std::vector<unsigned char> pixels_;
  rppg_frame frame_{};
  double rate_hz_;
  long count_ = 0;
};

void Check(rppg_error error) {
  if (error != RPPG_OK) throw std::runtime_error(rppg_last_error());
}

void Print(const rppg_vitals& vitals) {
  if (std::isnan(vitals.heart_rate_bpm)) {
    std::printf("%s\n", vitals.status);
  } else {
    std::printf("%.2f bpm, confidence %.3f\n", vitals.heart_rate_bpm, vitals.confidence);
  }
  std::fflush(stdout);
}

void Print(rppg_readings readings) {
  for (size_t index = 0; index < readings.count; ++index) {
    const rppg_reading& reading = readings.items[index];
    std::printf("%.2f s, face %ld: ", reading.time_s, static_cast<long>(reading.face_id));
    Print(reading.vitals);
  }
}

void Monitor(Camera& camera) {
  rppg_monitor* monitor;
  Check(rppg_monitor_create(nullptr, &monitor));
  std::unique_ptr<rppg_monitor, decltype(&rppg_monitor_destroy)> owner(monitor, rppg_monitor_destroy);
  rppg_readings readings;
  while (const rppg_frame* frame = camera.Next()) {
    Check(rppg_monitor_push(monitor, frame, &readings));
    Print(readings);
  }
  Check(rppg_monitor_flush(monitor, &readings));
  Print(readings);
}

bool SpotCheck(Camera& camera, double duration_s) {
  rppg_spot_check* check;
  Check(rppg_spot_check_create(nullptr, duration_s, &check));
  std::unique_ptr<rppg_spot_check, decltype(&rppg_spot_check_destroy)> owner(check, rppg_spot_check_destroy);
  const char* shown = nullptr;
  while (const rppg_frame* frame = camera.Next()) {
    rppg_spot_check_state state;
    Check(rppg_spot_check_push(check, frame, &state));
    if (state.guidance != shown) std::printf("%3.0f%% %s\n", 100 * state.progress, shown = state.guidance);
    if (state.has_result) {
      Print(state.result);
      return true;
    }
  }
  return false;
}

int main(int argc, char** argv) try {
  const auto number = [&](int index) { return index < argc ? std::atof(argv[index]) : 0; };
  const auto is_side = [](double px) { return px > 0 && px <= 8192 && std::fmod(px, 2) == 0; };
  if (argc > 5 || !is_side(number(1)) || !is_side(number(2)) || !(number(3) > 0)) {
    std::fprintf(stderr, "Usage: %s EVEN_WIDTH EVEN_HEIGHT FRAME_RATE [SPOT_CHECK_SECONDS] < frames.nv12\n", argv[0]);
    return 2;
  }
  Camera camera(static_cast<int>(number(1)), static_cast<int>(number(2)), number(3));
  if (argc == 5) return SpotCheck(camera, number(4)) ? 0 : 3;
  Monitor(camera);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "Error: %s\n", error.what());
  return 1;
}
