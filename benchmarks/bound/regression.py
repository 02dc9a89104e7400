"""The baseline's classifier, with the same weak penalty on every version of scikit-learn."""

from sklearn.linear_model import LogisticRegression


def logistic_regression() -> LogisticRegression:
    # scikit-learn 1.10 deprecates `C` for its inverse, `alpha`, which earlier versions lack.
    penalty = {"alpha": 0.01} if "alpha" in LogisticRegression().get_params() else {"C": 100}
    return LogisticRegression(max_iter=200, **penalty)
