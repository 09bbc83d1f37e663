"""Every speed figure in docs/benchmarks.md, as Markdown.

    env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE .venv/bin/python -m tools.bench [PART ...]

Those two variables, where they are set, hold BLAS to older instructions. Run it on an idle machine.
"""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

LIBRARY = ("learner", "itml", "river", "decoding")
SERVICE = ("throughput", "formats", "inputs", "readers", "many_models", "backlogs", "waits")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(LIBRARY + SERVICE))
    parser.add_argument("--repeats", type=int, default=3, help="runs of the service for a figure")
    parser.add_argument("--against", type=Path, metavar="DIR", help="a checkout, for `readers`")
    arguments = parser.parse_args()
    parts = arguments.parts or LIBRARY + SERVICE
    if unknown := set(parts) - {*LIBRARY, *SERVICE}:
        parser.error(f"no such part: {', '.join(unknown)}")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy loads
    from tools.bench import inputs, service
    from tools.harness import BrokerProcess

    for part in parts:
        if part in LIBRARY:
            table = importlib.import_module(f"tools.bench.{part}").measure()
        else:
            with (
                tempfile.TemporaryDirectory(prefix="oml-bench-") as scratch,
                BrokerProcess(Path(scratch, "kafka")) as broker,
            ):
                older = arguments.against and arguments.against.resolve()
                bench = service.Bench(broker, Path(scratch), arguments.repeats, older)
                table = (inputs.measure if part == "inputs" else getattr(service, part))(bench)
        print(f"## {part}\n\n{table}\n", flush=True)


if __name__ == "__main__":
    main()
