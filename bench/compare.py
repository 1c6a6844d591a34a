"""Time kiln beside its CPU peers on the zoo: python bench/compare.py ZOO_DIR [--kiln ./kiln] [--threads 2].

Engines take turns, each in a process of its own, and each engine's best round counts. A wrong answer
is not timed, and a model that kiln or the first peer can't run fails the whole comparison. "lead" is
the fastest peer's time over kiln's; the mean leaves out mlp, where the peers' time is mostly Python's.
ONNX Runtime takes part where a case folder holds a model.onnx; zoo.py writes one for lstm.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from check import Failure, call, compare_outputs, compile_arguments, inputs_file

Timing = dict[str, float]
TOLERANCE = 2e-4


def time_peer(peer: str, case: Path, threads: int) -> Timing:
    output = call(sys.executable, str(Path(__file__).with_name("engines.py")), peer, str(case), str(threads))
    timing = json.loads(output.splitlines()[-1])
    if not timing["error"] <= TOLERANCE:
        raise Failure(f"error {timing['error']:.2g}")
    return timing


def time_kiln(kiln: str, case: Path, threads: int) -> Timing:
    with tempfile.TemporaryDirectory() as scratch:
        bundle, outputs = f"{scratch}/model.kiln", f"{scratch}/outputs.npz"
        feed = ("--inputs", inputs_file(case), "--threads", str(threads))
        start = time.perf_counter()
        call(kiln, "compile", *compile_arguments(case), "-o", bundle)
        compiled = time.perf_counter()
        call(kiln, "run", bundle, *feed, "--output", outputs)
        first_result = time.perf_counter() - compiled
        compare_outputs(case, outputs)
        report = json.loads(call(kiln, "bench", bundle, *feed, "--duration", "2s", "--json"))
    return {"median_ms": report["median_ms"], "compile_s": compiled - start, "bundle_to_result_s": first_result}


def best_timings(case: Path, engines: list[str], options: argparse.Namespace) -> dict[str, Timing]:
    able = [engine for engine in engines if engine != "onnxruntime" or (case / "model.onnx").exists()]
    rounds: dict[str, list[Timing]] = {engine: [] for engine in able}
    for engine in engines * options.rounds:
        if engine not in rounds:
            continue
        try:
            timer, name = (time_kiln, options.kiln) if engine == "kiln" else (time_peer, engine)
            rounds[engine].append(timer(name, case, options.threads))
        except Failure as failure:
            print(f"{case.name}: {engine}: {failure}", file=sys.stderr)
            del rounds[engine]
    return {engine: {key: min(t[key] for t in timings) for key in timings[0]} for engine, timings in rounds.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--kiln", help="without it, only the peers are timed")
    parser.add_argument("--peers", default="openvino,onnxruntime", help="also litert, tensorflow and xla")
    parser.add_argument("--only", default="*", help="glob on model names")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    options = parser.parse_args()

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])  # every engine inherits it
    peers = options.peers.split(",")
    engines = peers + ["kiln"] * bool(options.kiln)
    table: dict[str, dict[str, Timing]] = {}
    leads: dict[str, float] = {}
    print(f"{'median ms':16}" + "".join(f"{name:>13}" for name in [*engines, "lead"]))
    for case in sorted(options.zoo.glob(options.only)):
        table[case.name] = timings = best_timings(case, engines, options)
        ms = {engine: timing["median_ms"] for engine, timing in timings.items()}
        if "kiln" in ms and len(ms) > 1:
            ms["lead"] = leads[case.name] = min(ms[peer] for peer in peers if peer in ms) / ms["kiln"]
        cells = [f"{ms[name]:13.3f}" if name in ms else f"{'-':>13}" for name in [*engines, "lead"]]
        print(f"{case.name:16}" + "".join(cells), flush=True)
    if options.json:
        options.json.write_text(json.dumps(table, indent=1))
    if headline := [lead for name, lead in leads.items() if name != "mlp"]:
        print(f"lead: geometric mean {statistics.geometric_mean(headline):.2f}, least {min(headline):.2f}")
    required = {peers[0], "kiln"} & set(engines)
    return int(not table or any(required - timings.keys() for timings in table.values()))


if __name__ == "__main__":
    sys.exit(main())
