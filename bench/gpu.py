"""Check and time kiln on a machine with an NVIDIA GPU.

    python bench/gpu.py CASES_DIR... [--zoo ZOO_DIR] [--step answers --step timing]

Run `make gpu-kit` first, on any machine with Go, and bring the checkout with its build/gpu-kit folder. This needs
the driver, Python and numpy. It uses compute-sanitizer, JAX and PyTorch if they are installed. The steps are:

  tests       the Go tests that use a card
  answers     every case against TensorFlow's outputs, and the zoo again with --target cuda-sm80 and in each mode
  precisions  the zoo with tf32, f16 and bf16, without and with the optional features
  sanitizer   compute-sanitizer's four tools, on enough cases to cover each kind of kernel
  timing      the zoo with tf32 at batch 1 and 32, beside XLA and torch.compile

The exit status is 1 if anything failed, 2 if nothing did but something could not be run, and otherwise 0.
"""

import argparse
import gzip
import importlib.util
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from check import Failure, call, compare_outputs, compile_arguments, inputs_file
from gpu_peers import BATCHES, PEERS

BENCH = Path(__file__).resolve().parent
MODE_VARIABLE = "KILN_CUDA_LAUNCH"
# The error allowed with each precision, as a share of the largest output. bf16 has three bits fewer than the others.
TOLERANCES = {"tf32": 1e-2, "f16": 1e-2, "bf16": 8e-2}
SANITIZER_TOOLS = ("memcheck", "initcheck", "racecheck", "synccheck")
PEER_MODULES = {"xla": ("jax",), "torch": ("torch", "torchvision", "transformers")}
# The peers' time for these is mostly Python's, so they don't count in the mean.
TINY_MODELS = ("mlp", "ranker")


@dataclass
class Outcome:
    status: str  # ok, timed, FAILED or NOT RUN
    what: str


Outcomes = Iterator[Outcome]


def verdict(passed: bool, what: str) -> Outcome:
    return Outcome("ok" if passed else "FAILED", what)


def run_visibly(command: list[str], variables: dict[str, str], folder: Path | None = None) -> bool:
    return subprocess.run(command, env=os.environ | variables, cwd=folder, check=False).returncode == 0


def cases_in(roots: list[Path], options: argparse.Namespace) -> list[Path]:
    return [
        file.parent
        for root in roots
        for file in sorted(root.rglob("case.json"))
        if fnmatch(str(file.parent.relative_to(root)), options.only)
    ]


def tests(options: argparse.Namespace) -> Outcomes:
    root = options.kit / "tests"
    binaries = sorted(root.rglob("*.test.gz"))
    if not binaries:
        yield Outcome("NOT RUN", f"Go tests: there are none in {root}")
    variables = {} if options.simulated else {"KILN_TEST_GPU": "1"}
    for packed in binaries:
        package = str(packed.relative_to(root)).removesuffix(".test.gz")
        with tempfile.TemporaryDirectory() as scratch:
            binary = Path(scratch, "test")
            binary.write_bytes(gzip.decompress(packed.read_bytes()))
            binary.chmod(0o700)
            yield verdict(run_visibly([str(binary)], variables, BENCH.parent / package), f"Go tests of {package}")


def check(options: argparse.Namespace, what: str, roots: list[Path], *flags: str, mode: str = "") -> Outcome:
    if not cases_in(roots, options):
        return Outcome("NOT RUN", f"{what}: no cases were given")
    command = [sys.executable, str(BENCH / "check.py"), *map(str, roots), "--kiln", options.kiln]
    command += ["--target", options.target, "--jobs", str(options.jobs), "--only", options.only]
    command += [f"--flag={flag}" for flag in options.flag]
    return verdict(run_visibly([*command, *flags], {MODE_VARIABLE: mode}), what)


def answers(options: argparse.Namespace) -> Outcomes:
    yield check(options, "the cases", options.cases)
    yield check(options, "the zoo", options.zoo)
    if options.target != "cuda-sm80":
        yield check(options, "the zoo for cuda-sm80", options.zoo, "--target", "cuda-sm80")
    for mode in ("branches", "direct"):
        yield check(options, f"the zoo with {MODE_VARIABLE}={mode}", options.zoo, mode=mode)
    if ptxas := shutil.which("ptxas"):
        yield check(options, "the zoo with cubins", options.zoo, f"--flag=--ptxas={ptxas}")
    else:
        yield Outcome("NOT RUN", "the zoo with cubins: ptxas is not on PATH")


def precisions(options: argparse.Namespace) -> Outcomes:
    for precision, tolerance in TOLERANCES.items():
        flags = (f"--flag=--precision={precision}", f"--tolerance={tolerance}")
        yield check(options, f"the zoo with {precision}, to {tolerance}", options.zoo, *flags)
        features = "--flag=--gpu-feature=attention,fuse-products"
        yield check(options, f"the same with {precision} and the optional features", options.zoo, *flags, features)


@contextmanager
def compiled(options: argparse.Namespace, arguments: list[str], precision: str) -> Iterator[Path]:
    """A bundle, in a folder of its own."""
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "model.kiln")
        flags = [*options.flag, f"--precision={precision}"] if precision else options.flag
        call(options.kiln, "compile", *arguments, "--target", options.target, *flags, "-o", str(bundle))
        yield bundle


@dataclass
class Sample:
    case: Path
    precision: str
    size: int
    kinds: set[tuple[bytes, bytes]]


def sample_of(options: argparse.Namespace, case: Path, precision: str) -> Sample:
    """A kind is the name of a kernel's schedule, paired with one way in which it uses memory or synchronises."""
    with compiled(options, compile_arguments(case), precision) as bundle:
        data = bundle.read_bytes()
    kinds = {
        (name, instruction)
        for name, body in re.findall(rb"\.visible \.entry (\w+?)_\d+\((.*?)\n}", data, re.DOTALL)
        for instruction in re.findall(rb"\s((?:ld|st|cp|atom|red|bar|shfl|mma|ldmatrix)\.[\w.]+)", body)
    }
    return Sample(case, precision, len(data), kinds)


def cover(samples: list[Sample]) -> list[Sample]:
    """Some of the samples that have all their kinds between them, small ones by preference."""
    chosen: list[Sample] = []
    covered: set[tuple[bytes, bytes]] = set()
    for sample in sorted(samples, key=lambda sample: sample.size):
        if not sample.kinds <= covered:
            chosen.append(sample)
            covered |= sample.kinds
    for sample in chosen.copy():
        if sample.kinds <= set().union(*(other.kinds for other in chosen if other is not sample)):
            chosen.remove(sample)
    return chosen


def sanitize(options: argparse.Namespace, program: str, sample: Sample) -> list[str]:
    """What the tools have to complain of."""
    complaints = []
    with compiled(options, compile_arguments(sample.case), sample.precision) as bundle:
        outputs = str(bundle.with_name("outputs.npz"))
        run = [options.kiln, "run", str(bundle), "--inputs", inputs_file(sample.case), "--output", outputs]
        for tool in SANITIZER_TOOLS:
            command = [program, "--tool", tool, "--error-exitcode", "1", "--print-limit", "3", *run]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
            if done.returncode != 0:
                complaints.append(f"{sample.case} {sample.precision}: {tool}:\n{done.stdout}{done.stderr}")
    return complaints


def sanitizer(options: argparse.Namespace) -> Outcomes:
    program = shutil.which(options.sanitizer) or shutil.which(f"/usr/local/cuda/bin/{options.sanitizer}")
    if not program:
        yield Outcome("NOT RUN", f"{options.sanitizer} is not installed")
        return
    cases = [case for case in cases_in(options.cases + options.zoo, options) if case.name != "batch32"]
    variants = [(case, precision) for case in cases for precision in ("", "tf32", "f16")]

    def attempt(variant: tuple[Path, str]) -> Sample | None:
        try:
            return sample_of(options, *variant)
        except Failure:
            return None  # the step that checks answers reports it

    with ThreadPoolExecutor(options.jobs) as pool:
        chosen = cover([sample for sample in pool.map(attempt, variants) if sample])
        complaints = [text for texts in pool.map(lambda s: sanitize(options, program, s), chosen) for text in texts]
    for complaint in complaints:
        print(complaint)
    kinds = set().union(*(sample.kinds for sample in chosen))
    schedules = ", ".join(sorted({name.decode() for name, _ in kinds}))
    what = f"compute-sanitizer on {len(chosen)} bundles, with {len(kinds)} kinds of kernel ({schedules})"
    yield verdict(bool(chosen) and not complaints, what)


def time_kiln(options: argparse.Namespace, case: Path, batch: int) -> dict[str, float]:
    """Times the case's inputs, cut or repeated to the batch size, if the answers are right."""
    model = [argument for argument in compile_arguments(case) if not argument.startswith("--shape")]
    start = time.perf_counter()
    with compiled(options, [*model, "--batch", str(batch)], "tf32") as bundle:
        timing = {"compile_s": time.perf_counter() - start}
        scratch = bundle.parent
        shutil.copy(case / "case.json", scratch)
        for name in ("inputs.npz", "expected.npz"):
            arrays = {key: np.resize(value, (batch, *value.shape[1:])) for key, value in np.load(case / name).items()}
            np.savez(scratch / name, **arrays)  # type: ignore[arg-type]  # no key is one of its options
        feed, outputs = (str(bundle), "--inputs", inputs_file(scratch)), str(scratch / "outputs.npz")
        for column, mode in (("kiln", "graphs"), ("branches", "branches")):
            kiln = ("env", f"{MODE_VARIABLE}={mode}", options.kiln)
            call(*kiln, "run", *feed, "--output", outputs)
            compare_outputs(scratch, outputs, TOLERANCES["tf32"])
            report = json.loads(call(*kiln, "bench", *feed, "--duration", "500ms", "--json"))
            timing[column] = report["median_ms"]
            timing.setdefault("transfers", report["run"]["median_ms"])
        if options.profiles:
            options.profiles.mkdir(parents=True, exist_ok=True)
            profile = call(options.kiln, "bench", *feed, "--duration", "500ms", "--profile")
            (options.profiles / f"{case.name}-{batch}.txt").write_text(profile)
    return timing


def timing(options: argparse.Namespace) -> Outcomes:
    models = [case for case in cases_in(options.zoo, options) if case.name != "batch32"]
    if not models:
        yield Outcome("NOT RUN", "timing: no zoo was given")
        return
    peers = [peer for peer in PEERS if all(map(importlib.util.find_spec, PEER_MODULES[peer]))]
    for peer in PEERS:
        if peer not in peers:
            yield Outcome("NOT RUN", f"the peer {peer}: it needs {', '.join(PEER_MODULES[peer])}")
    columns = ("kiln", "branches", "transfers", *PEERS, "lead", "compile_s")
    leads: dict[int, list[float]] = {batch: [] for batch in BATCHES}
    print("Median milliseconds with tf32. The lead is the faster peer's time over kiln's.")
    print(f"{'model':16}{'batch':>6}" + "".join(f"{column:>11}" for column in columns))
    for case in models:
        rows: dict[int, dict[str, float]] = {batch: {} for batch in BATCHES}
        for engine in ("kiln", *peers):
            try:
                if engine == "kiln":
                    for batch, row in rows.items():
                        row |= time_kiln(options, case, batch)
                else:
                    printed = call(sys.executable, str(BENCH / "gpu_peers.py"), engine, str(case))
                    for measured in json.loads(printed.splitlines()[-1]):
                        rows[measured["batch"]][engine] = measured["median_ms"]
            except Failure as failure:
                yield Outcome("FAILED", f"timing {case.name} with {engine}: {failure}")
        for batch, row in rows.items():
            if "kiln" in row and (rivals := [row[peer] for peer in peers if peer in row]):
                row["lead"] = min(rivals) / row["kiln"]
                if case.name not in TINY_MODELS:
                    leads[batch].append(row["lead"])
            cells = "".join(f"{row[column]:11.3f}" if column in row else f"{'-':>11}" for column in columns)
            print(f"{case.name:16}{batch:6}{cells}")
    for batch, values in leads.items():
        if values:
            mean, least = statistics.geometric_mean(values), min(values)
            yield Outcome("timed", f"the lead at batch {batch}: {mean:.2f} in geometric mean, {least:.2f} at least")


STEPS = {step.__name__: step for step in (tests, answers, precisions, sanitizer, timing)}


def find_card(kiln: str) -> tuple[str, str]:
    """The best target that runs here, and the name of the card."""
    model = BENCH.parent / "testdata/digits/model"
    report = json.loads(call(kiln, "bench", str(model), "--batch=1", "--device=cuda", "--duration=10ms", "--json"))
    return report["target"], report["device"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", type=Path, metavar="CASES_DIR")
    parser.add_argument("--zoo", action="append", default=[], type=Path, help="what bench/zoo.py wrote")
    parser.add_argument("--step", action="append", choices=STEPS, help="run only this step (repeatable)")
    parser.add_argument("--only", default="*", help="glob on case names")
    parser.add_argument("--flag", action="append", default=[], help="passed to kiln compile")
    parser.add_argument("--profiles", type=Path, help="a folder for the timed models' profiles")
    parser.add_argument("--kit", type=Path, default=BENCH.parent / "build/gpu-kit")
    parser.add_argument("--kiln", help="another kiln than the kit's, such as one built with -tags simcuda")
    parser.add_argument("--sanitizer", default="compute-sanitizer")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8))
    options = parser.parse_args()
    options.kit = options.kit.resolve()
    options.kiln = options.kiln or str(options.kit / "kiln")
    for root in options.cases + options.zoo:
        if not root.is_dir():
            parser.error(f"{root} is not a folder")
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]  # keeps our lines among our children's

    try:
        options.target, card = find_card(options.kiln)
    except (Failure, OSError) as failure:
        print(f"{options.kiln} cannot use a GPU: {failure}")
        return 1
    options.simulated = "simulated" in card
    outcomes = []
    for name in options.step or STEPS:
        print(f"== {name}")
        for outcome in STEPS[name](options):
            print(f"{outcome.status}: {outcome.what}")
            outcomes.append(outcome)
    print(f"\n== {options.target} on {card}")
    for outcome in outcomes:
        print(f"{outcome.status:8}{outcome.what}")
    statuses = {outcome.status for outcome in outcomes}
    return 1 if "FAILED" in statuses else 2 if "NOT RUN" in statuses else 0


if __name__ == "__main__":
    sys.exit(main())
