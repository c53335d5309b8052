"""What a whole command costs. Run as a script, this is the small launcher that keeps the caller's memory out of it."""

import json
import resource
import subprocess
import sys
import time


def cost_of(*command, allowed=(0,)) -> dict:
    """`stdout`, `wall_s`, `cpu_s` with its children's, and `memory_mb` of its largest process."""
    done = subprocess.run([sys.executable, "-S", __file__, *map(str, command)], capture_output=True, check=True)
    cost = json.loads(done.stdout)
    if cost["status"] not in allowed:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr.decode()}")
    return cost


if __name__ == "__main__":
    start_s = time.perf_counter()
    child = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=False)
    wall_s, usage = time.perf_counter() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN)
    costs = {"wall_s": wall_s, "cpu_s": usage.ru_utime + usage.ru_stime, "memory_mb": usage.ru_maxrss * 1024 / 1e6}
    print(json.dumps({"status": child.returncode, "stdout": child.stdout} | costs))
