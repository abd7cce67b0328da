"""`treesmith evaluate`."""

from argparse import Namespace

from treesmith.cli.labelled_file import read_labelled_file
from treesmith.cli.messages import tell
from treesmith.cli.metric_option import choose_metric, stored_metric
from treesmith.cli.output import check_output
from treesmith.cli.reading_record import ReadingRecord
from treesmith.estimators.storage import load
from treesmith.scoring.report import check_page_name


def run(options: Namespace) -> None:
    if options.output is not None:
        check_page_name(options.output)
        check_output(options.output, *filter(None, [options.model, options.data, options.training]))
    estimator = load(options.model)
    record = ReadingRecord.of(estimator.model_)
    metric = choose_metric(options.metric) if options.metric else stored_metric(estimator)
    metric.check_receives(options.metric_columns)
    if not metric.name and record.metric:  # a model file must never cause code to run
        tell(f"note: the model holds no code; to use its own metric, give --metric {record.metric}")
    schema = estimator.model_.schema
    rows, training = read_labelled_file(options.data, options, schema, metric, record), None
    if options.training is not None:
        trained = read_labelled_file(options.training, options, schema, metric, record)
        training = tuple(trained.arguments().values())
    with metric.blamed():
        if options.metric:
            estimator.set_params(metric=metric.build())
        report = estimator.evaluate(**rows.arguments(), training=training, positive=options.positive)
        if options.output is not None:
            report.save(options.output, options.title)
    print(report)
