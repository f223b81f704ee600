"""What `import gcnpy` and `gcnpy --help` cost in a new process, beside `import numpy`."""

import subprocess
import sys
import time

ROUNDS = 15
SCRIPTS = {
    "import numpy": "import numpy",
    "import gcnpy": "import gcnpy",
    "gcnpy --help": "from gcnpy.cli import main; main(['--help'])",
    "from gcnpy import kernel": "from gcnpy import kernel",
}


def seconds(script: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    # Taking turns, and the best of each, keeps a busy machine from favouring one.
    rounds = [{name: seconds(script) for name, script in SCRIPTS.items()} for _ in range(ROUNDS)]
    best = {name: min(times[name] for times in rounds) for name in SCRIPTS}
    for name, cost in best.items():
        print(f"{name:<26}{1000 * cost:6.0f} ms  {cost / best['import numpy']:5.2f} × import numpy")


if __name__ == "__main__":
    main()
