import sys
from pathlib import Path

# The tests share the simulator's Python client with the benchmark, and run that benchmark.
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench/peers"))
