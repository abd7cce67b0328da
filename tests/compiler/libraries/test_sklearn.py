import pytest

from tests.compiler.libraries.comparing import assert_agrees


@pytest.mark.parametrize(
    "call",
    [
        "accuracy_score(c, h, sample_weight=e)",
        "accuracy_score(y, np.full(len(y), y.mean() > 0.5), normalize=False)",
        "zero_one_loss(y, p > 0.5)",
        "hamming_loss(c, h)",
        "precision_score(y, g)",
        "precision_score(c, h, average='macro', zero_division=np.nan)",
        "recall_score(y, g, pos_label=0, zero_division=1)",
        "recall_score(c, h, average=None, labels=[2, 0])",
        "f1_score(y.astype(int), np.full(len(y), round(y.mean())))",
        "f1_score(c, np.full(len(c), np.bincount(c.astype(int)).argmax()), average='macro')",
        "f1_score(c, h, average='weighted', sample_weight=e)",
        "fbeta_score(c, h, beta=2, average='micro')",
        "jaccard_score(y, g)",
        "precision_recall_fscore_support(y, g, average='binary')[:3]",
        "balanced_accuracy_score(c, h)",
        "balanced_accuracy_score(y, g, adjusted=True, sample_weight=e)",
        "matthews_corrcoef(c, h)",
        "cohen_kappa_score(y, g)",
        "cohen_kappa_score(c, h, weights='quadratic')",
        "confusion_matrix(y, g).max()",
        "confusion_matrix(c, h).shape[0]",
        "confusion_matrix(y, g, labels=[1, 0], normalize='true').ravel()",
        "mutual_info_score(c, h)",
        "normalized_mutual_info_score(c, g)",
        "adjusted_rand_score(c, h)",
        "log_loss(y, p)",
        "log_loss(y, np.full(len(y), y.mean()), labels=[0, 1], sample_weight=e)",
        "log_loss(c, np.column_stack([p / 2, p / 2, 1 - p]), labels=[0, 1, 2], normalize=False)",
        "brier_score_loss(y, p)",
        "mean_squared_error(x, np.full_like(x, x.mean()), sample_weight=e)",
        "root_mean_squared_error(x, z)",
        "mean_squared_log_error(e, p)",
        "root_mean_squared_log_error(e, p)",
        "mean_absolute_error(x, z)",
        "mean_absolute_percentage_error(x, z)",
        "mean_pinball_loss(x, e, alpha=0.9)",
        "r2_score(k, z)",
        "explained_variance_score(k, z, sample_weight=e)",
        "mean_poisson_deviance(k, e * k.sum() / e.sum())",
        "mean_gamma_deviance(e, np.full(len(e), e.mean()))",
        "mean_tweedie_deviance(k, e * k.sum() / e.sum(), power=1.5, sample_weight=p)",
    ],
)
def test_a_metric_agrees_with_scikit_learn(call):
    assert_agrees(f"metrics.{call}")
