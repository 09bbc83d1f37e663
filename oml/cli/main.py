"""The `oml` command. Each command imports what it needs when it runs, so that help is instant."""

import io
import logging
import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from oml import __version__
from oml.cli.logs import set_up_logs
from oml.cli.options import takes_settings
from oml.config.declare import (
    CONSUMER,
    EVENTS,
    FILES,
    HTTP,
    KAFKA,
    LEARNING,
    LOGS,
    SECURITY,
    STATE,
    VECTORS,
)
from oml.config.settings import Settings
from oml.errors import OmlError, TransientError

log = logging.getLogger(__name__)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

_CATALOGUE = VECTORS, "field", "vector_type", "brokers", "kafka_options", SECURITY
_RECORDS = "record_path", "field", "shape", "clicked_as"

Directory = Annotated[
    str, typer.Argument(metavar="STATE", help="A directory, or s3://, gs:// or az://BUCKET/PREFIX.")
]
Key = Annotated[str, typer.Option(metavar="KEY", help="Which model.")]
File = Annotated[
    str,
    typer.Argument(
        metavar="FILE", help="JSON Lines, JSON, CSV, TSV or Parquet; - for standard input."
    ),
]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"oml {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn a distance function from distances, clicks, flags or labels. Start with `oml demo`."""


@app.command()
@takes_settings("listen", LOGS)
def demo(
    settings: Settings,
    stream: Annotated[
        Literal["distances", "clicks"],
        typer.Option(help="Pairs of flats with a distance, or a shop's search loop."),
    ] = "distances",
    brokers: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Send the stream through topics oml-demo* there."),
    ] = None,
    state: Annotated[
        str | None, typer.Option(metavar="DIR", help="Keep the state here. Default: discard it.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=0, help="Stop after this long.")] = float("inf"),
    rate: Annotated[
        float | None, typer.Option(min=1, help="Events a second. Default: 2,000, or 200 searches.")
    ] = None,
    print_events: Annotated[
        bool, typer.Option("--print", help="Learn nothing: write the events as JSON Lines.")
    ] = False,
    events: Annotated[
        int | None, typer.Option(min=1, help="Write this many at once. It implies --print.")
    ] = None,
) -> None:
    """Run the service on a built-in stream."""
    from oml.cli import demo

    if print_events or events:
        demo.print_events(stream, rate or 2000, seconds, events)
    else:
        demo.run_demo(demo.own_settings(settings, brokers, state), stream, rate, seconds)


@app.command()
@takes_settings(KAFKA, SECURITY, CONSUMER, EVENTS, VECTORS, LEARNING, STATE, HTTP, LOGS)
def run(settings: Settings) -> None:
    """Learn from a Kafka topic until stopped. Needs --brokers, --topic and --state."""
    from oml.service.stop import Stop

    stop = Stop().on_signals()
    from oml.cli.wiring import run_on_kafka

    run_on_kafka(settings, stop)


@app.command()
@takes_settings(EVENTS, *_CATALOGUE, FILES, LEARNING, STATE, HTTP, LOGS)
def replay(file: File, settings: Settings) -> None:
    """Learn from a file. Needs --state. A second replay learns only what was added."""
    from oml.cli.replay import replay_file

    replay_file(file, settings)


@app.command()
@takes_settings(KAFKA, SECURITY, FILES, *_RECORDS, "vectors", "max_message_bytes", LOGS)
def produce(
    file: File,
    settings: Settings,
    form: Annotated[
        Literal["json", "msgpack", "msgpack-raw"],
        typer.Option("--format", help="msgpack-raw sends arrays as float32 bytes."),
    ] = "json",
    events_per_message: Annotated[
        int, typer.Option(min=1, max=10_000, help="Send lists of up to this many events.")
    ] = 1,
    partitions: Annotated[
        int | None, typer.Option(min=1, help="Create the topic with this many, if it is missing.")
    ] = None,
) -> None:
    """Send a file's events to a topic. Needs --brokers and --topic."""
    from oml.cli.produce import produce_file

    produce_file(file, settings, form, events_per_message, partitions)


@app.command("produce-vectors")
@takes_settings("brokers", "kafka_options", SECURITY, "vectors_topic", "field", LOGS)
def produce_vectors(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file or folder of vectors.")],
    settings: Settings,
) -> None:
    """Send a file's vectors to a compacted topic. Needs --brokers and --vectors-topic."""
    from oml.cli.produce_vectors import produce_vectors

    produce_vectors(file, settings)


@app.command()
@takes_settings("listen", "api_token_file", *_CATALOGUE, LOGS)
def serve(directory: Directory, settings: Settings) -> None:
    """Answer queries and show the status page from a saved state, without learning."""
    from oml.cli.serve import serve_saved

    serve_saved(directory, settings)


@app.command()
def inspect(
    directory: Directory,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Describe the newest saved state: models, positions and snapshots."""
    from oml.cli.inspect import show_state

    show_state(directory, as_json)


@app.command()
def export(
    directory: Directory,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write: a .json or .npz file.")
    ] = None,
    model: Key = "default",
    since: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Say how far the metric has moved since this export."),
    ] = None,
) -> None:
    """Write a model's matrix and its factor, for use in your own index."""
    from oml.cli.export import export_model

    export_model(directory, out, model, since)


@app.command()
@takes_settings(FILES, *_CATALOGUE, *_RECORDS, "join_seconds", "max_message_bytes", LOGS)
def evaluate(
    directory: Directory,
    file: File,
    settings: Settings,
    model: Key = "default",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Compare a saved metric with its base distance, on feedback that it has not learned."""
    from oml.cli.evaluate import evaluate_file

    evaluate_file(directory, file, settings, model, as_json)


@app.command()
@takes_settings(
    "field", "x_columns", "ignore_columns", "columns", "delimiter", "decimal", "encoding", LOGS
)
def transform(
    source: Annotated[str, typer.Argument(metavar="STATE", help="A state, or an export.")],
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="Points: .npz, .npy, a table, JSON Lines or a folder."),
    ],
    settings: Settings,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A .npz, .npy, .parquet, .csv or .jsonl file.")
    ],
    model: Key = "default",
) -> None:
    """Map points to float32 vectors whose Euclidean distances are the learned ones."""
    from oml.cli.transform import transform_file

    transform_file(source, file, settings, model, out)


@app.command()
@takes_settings("brokers", "kafka_options", SECURITY)
def rollback(
    directory: Directory,
    settings: Settings,
    to: Annotated[
        str | None, typer.Option(metavar="ID", help="The snapshot. Default: the one before.")
    ] = None,
    before: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The last snapshot up to an ISO time (UTC if no zone)."),
    ] = None,
    partition: Annotated[
        int | None, typer.Option(min=0, help="With a model per key: only this partition.")
    ] = None,
    skip: Annotated[
        bool, typer.Option("--skip", help="Do not learn again what has been read since.")
    ] = False,
    skip_to: Annotated[
        str | None, typer.Option(metavar="ID", help="Skip only as far as this snapshot had read.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would happen.")] = False,
) -> None:
    """Return to an earlier snapshot, then relearn from there or skip ahead."""
    from oml.cli.rollback import roll_back

    roll_back(directory, settings, to, before, partition, skip, skip_to, dry_run)


@app.command()
def forget(directory: Directory, model: Key) -> None:
    """Remove one model, even while the service runs. Its next event starts it afresh."""
    from oml.cli.forget import forget_model

    forget_model(directory, model)


@app.command("dead-letters")
@takes_settings(KAFKA, SECURITY, "dead_letter_topic")
def dead_letters(
    settings: Settings,
    path: Annotated[
        str | None,
        typer.Argument(metavar="[PATH]", help="A state, or a file of this command's output."),
    ] = None,
    reason: Annotated[str | None, typer.Option(help="Only those with this reason.")] = None,
    resend: Annotated[
        bool, typer.Option("--resend", help="Send them to --topic, with their keys.")
    ] = False,
) -> None:
    """Print rejected records as JSON Lines, or send them again."""
    from oml.cli.dead_letters import handle_dead_letters

    handle_dead_letters(path, settings, reason, resend)


def main() -> None:
    # One thread learns. More BLAS threads would only fight it and the worker for cores.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' names must print in any locale
        sys.stdout.reconfigure(errors="backslashreplace")
    set_up_logs()
    try:
        app(prog_name="oml")
    except OmlError as error:
        log.error("%s", error, extra={"laid_out": True})
        sys.exit(error.exit_code)
    except OSError as error:
        log.error("%s. Check the path, its permissions and its free space.", error)
        sys.exit(TransientError.exit_code)
    except Exception:
        log.exception("oml met an error that it did not expect. Saved snapshots are not affected.")
        sys.exit(1)
