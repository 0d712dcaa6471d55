"""The commands. Each imports what it needs when it runs, so that the light ones start quickly."""

import argparse
import logging
import sys
from collections.abc import Sequence

import recspark

DEFAULT_CONFIG = "conf/quickstart.yaml"


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 when all went well, 1 when a trial failed, and 2 for a bad config or bad input."""
    arguments = _parser().parse_args(argv)

    from recspark.settings import InputError

    try:
        return arguments.run(arguments)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="recspark", description=recspark.__doc__)
    parser.add_argument("--version", action="version", version=recspark.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    sweep = commands.add_parser("sweep", help="train and compare the models of a config")
    sweep.add_argument("--config", default=DEFAULT_CONFIG, metavar="FILE", help="default: %(default)s")
    sweep.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a setting, as in models.svd.factors=[32,64] or datasets.0.path=ratings.csv",
    )
    sweep.set_defaults(run=_sweep)

    sql = commands.add_parser("sql", help="query the tables `results` and `sweeps`")
    sql.add_argument("output", help="the output of a sweep")
    sql.add_argument("query")
    sql.set_defaults(run=_sql)

    commands.add_parser("models", help="list the models and their parameters").set_defaults(run=_models)
    return parser


def _sweep(arguments: argparse.Namespace) -> int:
    from recspark.runner.loading import load_config

    config = load_config(arguments.config, arguments.set)

    from recspark.runner.sweep import run_sweep

    log = logging.getLogger("recspark")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stdout)], False
    log.setLevel(logging.INFO)
    return int((run_sweep(config)["status"] == "failed").any())


def _sql(arguments: argparse.Namespace) -> int:
    from tabulate import tabulate

    from recspark.results.sql import query_output
    from recspark.storage import Location

    table = query_output(Location.of(arguments.output), arguments.query)
    columns = [column.to_pylist(maps_as_pydicts="lossy") for column in table.columns]
    text_columns = [n for n, column in enumerate(columns) if any(isinstance(cell, str) for cell in column)]
    print(tabulate(zip(*columns, strict=True), table.column_names, disable_numparse=text_columns))
    return 0


def _models(_: argparse.Namespace) -> int:
    from recspark.runner.reference import describe_models

    print(describe_models())
    return 0
