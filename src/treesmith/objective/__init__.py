"""What a metric asks of a model, worked out from its formula: how answers are judged on any rows."""
