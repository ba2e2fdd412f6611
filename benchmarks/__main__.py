"""python -m benchmarks [--data FOLDER] [--out FOLDER] [PART ...]"""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.data import Source
from benchmarks.report import Table, plot

# Imported late, because the fresh processes of `scale` import this module too, and must stay small.
PARTS = {
    "everyday": "everyday",
    "grid": "grid",
    "middle": "middle",
    "linear": "linear",
    "rbf": "rbf",
    "constrained": "linear",
    "custom": "custom",
    "many_classes": "selection",
    "choosing": "selection",
    "scale": "scale",
    "first_call": "first_call",
}


def main() -> None:
    """Run the parts, and write results.md and performance.png."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time svm-qp against its peers.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--data", type=Path, help="a folder of NAME.svm.xz files; by default data is generated")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="where to write the results")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}")
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"there is no folder {arguments.data}")
    results = []
    for part in arguments.parts or PARTS:
        results += getattr(import_module(f"benchmarks.{PARTS[part]}"), part)(Source(arguments.data))
    text = "\n".join(result if isinstance(result, str) else result.markdown() for result in results)
    arguments.out.mkdir(parents=True, exist_ok=True)
    (arguments.out / "results.md").write_text(text, encoding="utf-8")
    if suites := [result for result in results if isinstance(result, Table) and len(result.rows) > 2]:
        plot(suites, arguments.out / "performance.png")
    print(f"\n{text}\nWritten to {arguments.out}.")


if __name__ == "__main__":
    main()
