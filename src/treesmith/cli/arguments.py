"""The commands and their options. Nothing heavy is imported here, so that --help is quick."""

import argparse
import codecs
from collections.abc import Callable
from typing import NoReturn

from treesmith.cli.messages import tell

# The short names of the built-in metrics. They stand here since --help may not import the metrics.
METRIC_NAMES = {
    "gini": "Gini",
    "entropy": "Entropy",
    "error": "MisclassificationError",
    "mse": "MeanSquaredError",
    "cost": "Cost",
    "profit": "Profit",
    "fbeta": "FBeta",
    "capture": "Capture",
    "uplift": "Uplift",
    "policy": "Policy",
    "mae": "AbsoluteError",
    "quantile": "Quantile",
    "poisson": "Poisson",
    "tweedie": "Tweedie",
    "logrank": "LogRank",
    "iv": "InformationValue",
    "ks": "KolmogorovSmirnov",
    "chi2": "ChiSquare",
    "sharpe": "Sharpe",
}
_EXAMPLES = """examples:
  treesmith fit train.csv --target Survived --drop Name --max-depth 3 -o model.json
  treesmith fit loans.csv --target bad --metric cost:fp=50,fn=amount -o model.json
  treesmith build loans.csv --target bad --validate later.csv -o model.json
  treesmith predict model.json new.csv --reasons
  treesmith evaluate model.json test.csv
  treesmith show model.json -o tree.svg
  treesmith export model.json --to sql --dialect postgres"""
_DATA = "a CSV, TSV, Parquet, Excel or JSON Lines file; - for standard input"
_MODEL = "a file from `treesmith fit`, `save` or `export_tree`, or a hand-written JSON tree"


class _Parser(argparse.ArgumentParser):
    """Reports a wrong argument in one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        tell(f"error: {message} (see {self.prog} --help)")
        self.exit(2)


class _Version(argparse.Action):
    """Looks the version up only when asked, as that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("treesmith", version("treesmith"))
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="treesmith",
        description="Decision trees and forests that optimise your own metric.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose, add_options in (
        ("fit", "learn a tree or a forest from a file", _add_fit),
        ("build", "build a tree split by split, in the browser", _add_build),
        ("predict", "write each row's answer as CSV", _add_predict),
        ("evaluate", "score a model on rows whose answers are known", _add_evaluate),
        ("show", "print or draw a tree", _add_show),
        ("export", "turn a model into SQL, Python, ONNX or a table of rules", _add_export),
    ):
        sentence = f"{purpose[0].upper()}{purpose[1:]}."
        add_options(commands.add_parser(name, help=purpose, description=sentence))
    return parser


def _add_fit(parser: argparse.ArgumentParser) -> None:
    _add_training_file(parser, "save the model: .json for a tree that you can edit, .npz for any model")
    model = parser.add_argument_group("model")
    add = model.add_argument
    add("--trees", type=int, metavar="N", help="grow a forest of N trees")
    add("--max-depth", type=_or_word(int, "none"), metavar="N|none", help="default: 5 for a tree")
    add("--max-leaves", "--max-leaf-nodes", dest="max_leaf_nodes", type=int, metavar="N")
    add("--ccp-alpha", type=_or_word(float, "cv"), metavar="X|cv", help="prune; cv chooses how far")
    searches = ("auto", "greedy", "refine", "optimal")
    add("--search", choices=searches, help="refine improves the whole tree; optimal finds the best one")
    add("--time-limit", type=_or_word(float, "none"), metavar="SECONDS|none", help="for optimal; default: 60")
    _add_limits(model)

    validation = parser.add_argument_group("cross-validation")
    validation.add_argument("--cv", type=int, default=5, metavar="N", help="folds; default: 5; 0 for none")
    _add_row_keys(validation)
    _add_reading(parser)


def _add_build(parser: argparse.ArgumentParser) -> None:
    _add_training_file(parser, "where each edit is saved; default: the data's name with .tree.json")
    add = parser.add_argument
    add("--model", metavar="FILE", help="start from this tree; default: from one leaf")
    add("--no-browser", action="store_true", help="only print the address")
    add("--port", type=int, default=0, metavar="N", help="default: any free one")
    _add_limits(parser.add_argument_group("model"))
    # A branch's size and search are chosen in the browser.
    parser.set_defaults(
        **dict.fromkeys(("trees", "max_depth", "max_leaf_nodes", "ccp_alpha", "search", "time_limit"))
    )

    figures = parser.add_argument_group("figures")
    held_out = figures.add_mutually_exclusive_group()
    held_out.add_argument("--validate", metavar="FILE", help="held-out rows, with the same columns")
    held_out.add_argument("--holdout", type=float, metavar="SHARE", help="or hold out this share of the rows")
    _add_row_keys(figures)
    _add_columns(figures, "--total", "show each node's total of these")
    _add_columns(figures, "--mean", "show each node's mean of these")
    _add_reading(parser)


def _add_training_file(parser: argparse.ArgumentParser, output: str) -> None:
    parser.add_argument("data", help=_DATA)
    parser.add_argument("--target", metavar="COLUMN", help="what to predict; --metric profit needs none")
    _add_output(parser, output)

    columns = parser.add_argument_group("columns")
    _add_columns(columns, "--drop", "leave these out")
    _add_columns(columns, "--features", "learn from these only")
    _add_columns(columns, "--keep", "learn from these, though they are identifiers or have another role")
    _add_columns(columns, "--text", "read these as categories, exactly as they are written")
    columns.add_argument("--task", choices=("classify", "regress"), help="by default, told from the target")
    columns.add_argument("--weight", metavar="COLUMN", help="each row's weight")
    _add_metric(parser)


def _add_limits(model: argparse._ArgumentGroup) -> None:
    add = model.add_argument
    add("--min-samples-leaf", type=_or_word(int, "auto"), metavar="N|auto", help="the fewest rows in a leaf")
    add("--oblique-features", type=_or_word(int, "all"), metavar="N|all", help="let a split weigh N columns")
    _add_columns(model, "--increasing", "the prediction may only rise with these")
    _add_columns(model, "--decreasing", "the prediction may only fall with these")
    add("--class-weight", choices=("balanced",), help="give every class the same total weight")
    add("--budget", type=_budget, metavar="SHARE|ACTION=SHARE,...", help="cap the rows that get an action")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--jobs", type=int, default=-1, metavar="N", help="threads; default: all cores")


def _add_row_keys(group: argparse._ArgumentGroup) -> None:
    split = group.add_mutually_exclusive_group()
    split.add_argument("--time", metavar="COLUMN", help="test only on rows later than those learned from")
    split.add_argument("--group", metavar="COLUMN", help="keep the rows of each group together")


def _add_predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=_MODEL)
    parser.add_argument("data", help=_DATA)
    _add_output(parser, "a .csv, .tsv, .gz or .parquet file; default: standard output")
    parser.add_argument("--probabilities", action="store_true", help="add each class's probability")
    parser.add_argument("--reasons", action="store_true", help="add each row's leaf and its rule")
    parser.add_argument(
        "--known-costs", action="store_true", help="answer by each row's own costs, from the metric's columns"
    )
    _add_columns(parser, "--copy", "copy these columns, such as an identifier, to the output")
    _add_reading(parser)


def _add_evaluate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=_MODEL)
    parser.add_argument("data", help=_DATA)
    parser.add_argument("--target", metavar="COLUMN", help="default: as in training")
    parser.add_argument("--weight", metavar="COLUMN", help="each row's weight; default: as in training")
    add = parser.add_argument_group("report").add_argument
    add("-o", "--output", metavar="FILE", help="also write the report, as one .html page")
    add("--training", metavar="FILE", help="the training file, for the stability of each column")
    add("--positive", metavar="CLASS", help="of two classes, the one whose rate is shown")
    add("--title", help="the page's heading")
    _add_metric(parser)
    _add_reading(parser)


def _add_show(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=_MODEL)
    _add_output(parser, "draw it: .svg, .png, .pdf or .html; default: print it")
    parser.add_argument("--max-depth", type=int, metavar="N", help="show only the top of the tree")
    parser.add_argument("--tree", type=int, default=0, metavar="K", help="which tree of a forest; default: 0")


def _add_export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=_MODEL)
    parser.add_argument("--to", required=True, choices=("sql", "python", "onnx", "rules"))
    _add_output(parser, "default: standard output")
    add = parser.add_argument_group("SQL").add_argument
    add("--dialect", help="duckdb (the default), postgres, sqlite, mysql and others; a wrong name lists them")
    add("--value", choices=("predict", "probability", "leaf"), help="default: predict")
    add("--label", help="whose probability, or which of a regressor's scores")
    add("--tree", type=int, metavar="K", help="only this tree of a forest")


def _add_metric(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("metric")
    metrics = f"{', '.join(METRIC_NAMES)}, or FILE.py:Class; with settings, as in cost:fp=50,fn=amount"
    group.add_argument("--metric", metavar="NAME[:KEY=VALUE,...]", help=metrics)
    _add_columns(group, "--metric-columns", "what the metric receives, in order; they are not features")


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    add("--decimal", choices=(".", ","), metavar="MARK", help="needed only if 1,234 is in doubt")
    add("--dates", choices=("dmy", "mdy", "ymd"), help="needed only if 01/02/24 is in doubt")
    add("--missing", action="append", default=[], metavar="WORD", help="read it as missing")
    encodings = "utf-8 (the default), cp1252, or any that Python knows"
    add("--encoding", type=_codec, default="utf-8", help=encodings)
    header = "whether a row names the columns; without one, they are column0, column1, ..."
    add("--header", action=argparse.BooleanOptionalAction, help=header)
    add("--sheet", metavar="NAME", help="needed only if a workbook has several")


def _add_output(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help=purpose)


def _add_columns(group: argparse._ActionsContainer, flag: str, purpose: str) -> None:
    group.add_argument(flag, action="append", default=[], metavar="A,B", help=purpose)


def _codec(name: str) -> str:
    try:
        "a".encode(name)  # unlike a look-up, this also refuses codecs that are not for text
    except LookupError:
        raise argparse.ArgumentTypeError(f"Python knows no text encoding {name!r}") from None
    return codecs.lookup(name).name


def _budget(text: str) -> float | dict[str, float]:
    try:
        if "=" not in text:
            return float(text)
        return {name.strip(): float(share) for name, share in (cap.rsplit("=", 1) for cap in text.split(","))}
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected a share such as 0.1, or refer=0.1, not {text!r}"
        ) from None


def _or_word(number: type, word: str) -> Callable[[str], object]:
    def read(text: str) -> object:
        try:
            return word if text.lower() == word else number(text)
        except ValueError:
            wanted = "a whole number" if number is int else "a number"
            raise argparse.ArgumentTypeError(f"expected {wanted} or {word!r}, not {text!r}") from None

    return read
