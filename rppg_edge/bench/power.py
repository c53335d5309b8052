"""Power, from whichever meters the device has: a Jetson's rails, a CPU's energy counter, a desktop GPU."""

import shutil
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import fmean


class PowerLog:
    """A meter that is absent or may not be read is left out."""

    def __init__(self, sysfs: Path = Path("/sys")) -> None:
        self._rails = sorted(sysfs.glob("bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in[1-3]_label"))
        self._counters = sorted(sysfs.glob("class/powercap/intel-rapl:?/energy_uj"))
        self._nvidia_smi = None if self._rails else shutil.which("nvidia-smi")
        self._counts: dict[Path, tuple[float, int]] = {}
        self._samples: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def sample(self) -> None:
        now = time.time()
        for label in self._rails:
            with suppress(OSError, ValueError):
                millivolts, milliamps = (
                    int(label.with_name(f"{kind}{label.name[2]}_input").read_text()) for kind in ("in", "curr")
                )
                self._samples[label.read_text().strip()].append((now, millivolts * milliamps / 1e6))
        for index, counter in enumerate(self._counters):
            with suppress(OSError, ValueError):
                microjoules = int(counter.read_text())
                before, earlier_microjoules = self._counts.get(counter, (now, microjoules))
                self._counts[counter] = now, microjoules
                if microjoules > earlier_microjoules and now > before:  # the counter wraps
                    watts = (microjoules - earlier_microjoules) / (now - before) / 1e6
                    self._samples[f"CPU {index}"].append(((before + now) / 2, watts))
        if self._nvidia_smi:
            with suppress(OSError, ValueError, subprocess.SubprocessError):
                query = [self._nvidia_smi, "--query-gpu=power.draw", "--format=csv,noheader,nounits"]
                lines = subprocess.run(query, capture_output=True, text=True, check=True, timeout=5).stdout.splitlines()
                for index, line in enumerate(lines):
                    self._samples[f"GPU {index}"].append((now, float(line)))

    def mean_w(self, start: float, end: float) -> dict[str, float]:
        """By meter, between two values of `time.time()`."""
        inside = {name: [watts for at, watts in log if start <= at <= end] for name, log in self._samples.items()}
        return {name: fmean(watts) for name, watts in inside.items() if watts}
