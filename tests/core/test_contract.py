import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.svm import SVR

import benchmark_core as bc
from benchmark_core.plugin_api.registry import Registry


def in_place(images):
    images -= 0.5
    return images


def through(*modules):
    network = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 3), *modules)
    return lambda images: network(torch.from_numpy(images)[:, None])


class RandomWeights(bc.FeatureModel):
    def __init__(self):
        self.gains = np.random.default_rng().random(64)

    def features(self, images, layers):
        return images * self.gains


class Linear(bc.EncodingModel):
    input = bc.Input(4)

    def fit(self, images, responses):
        self.weights = np.linalg.lstsq(images.reshape(-1, 16), responses, rcond=None)[0]

    def predict(self, images):
        return images.reshape(-1, 16) @ self.weights


class WarmStart(Linear):
    weights = 0

    def fit(self, images, responses):
        old = self.weights
        super().fit(images, responses)
        self.weights = self.weights + old


class SharedState(Linear):
    def fit(self, images, responses):
        SEEN.append(responses.max(axis=0) * (len(images) > 48))
        super().fit(images, responses + np.sum(SEEN, axis=0))


class CentresResponses(Linear):
    def fit(self, images, responses):
        responses -= responses.mean(axis=0)
        super().fit(images, responses)


class CentresBatch(Linear):
    def predict(self, images):
        return super().predict(images - images.mean(axis=0))


class OneUnit(Linear):
    def predict(self, images):
        return super().predict(images)[:, 0]


SEEN = []
MEMORY = {}


class FineTunes(bc.EncodingModel):
    """Like a shared network that converges on its training set, and keeps the rest."""

    def fit(self, images, responses):
        MEMORY.update(zip((image.tobytes() for image in images), responses, strict=True))
        self.mean = responses.mean(axis=0)

    def predict(self, images):
        return np.array([MEMORY.get(image.tobytes(), self.mean) for image in images])


def test_run_refuses_state_that_leaks_between_folds(recording):
    assert "another's validation responses" in bc.run(FineTunes, recording()).results[0].reason


def test_an_estimators_own_search_keeps_groups_whole():
    images, groups = np.random.default_rng(0).random((24, 3, 3)), np.arange(24) % 4
    for estimator in (RidgeCV(), GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=GroupKFold(2))):
        model = bc.SklearnModel(estimator)
        model.fit(images, images[:, 0], groups)
        search = getattr(model.fitted, "estimators_", [model.fitted])[0]
        assert all(not set(groups[a]) & set(groups[b]) for a, b in search.cv)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: x.mean(axis=0), "images on the first axis"),
        (OneUnit, r"Return \(image, unit\)"),
        (lambda x: x / np.ptp(x, axis=(1, 2), keepdims=True), "finite.*blank image"),
        (np.ones_like, "not constant"),
        (
            lambda x: x + np.random.default_rng().random(x.shape),
            "deterministic.*called again.*Seed",
        ),
        (RandomWeights, "deterministic.*newly built"),
        (FineTunes, "no state between fits"),
        (lambda x: x - x.mean(axis=0), "batch size.*axis 0"),
        (CentresBatch, "batch size"),
        (lambda x: np.cumsum(x, axis=0), "order"),
        (in_place, "inputs untouched.*Copy"),
        (CentresResponses, "inputs untouched: fit"),
        (through(torch.nn.Dropout()), r"Dropout in training mode.*\.eval"),
        (through(torch.nn.BatchNorm2d(2)), "BatchNorm2d in training mode"),
        (WarmStart, "no state between fits.*remembered"),
        (SharedState, "no state between fits.*Another instance"),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_each_broken_rule_is_caught_with_its_fix(model, message):
    with pytest.raises(bc.ContractError, match=message):
        bc.check_plugin(model)


@pytest.mark.parametrize("model", [through(torch.nn.Dropout()), lambda x: x - x.mean(axis=0)])
def test_run_refuses_to_score_unstable_features(model, recording):
    reason = bc.run(model, recording()).results[0].reason
    assert "alone than in a batch" in reason or "differs from one build to the next" in reason


def test_a_dataset_that_changes_is_caught(recording):
    seeds = iter(range(9))
    with pytest.raises(bc.ContractError, match="two loads differ"):
        bc.check_plugin(bc.DatasetSpec("data", lambda: recording(seed=next(seeds))))


# These need a file or a name, and their own tests check them.
ELSEWHERE = {"alexnet-caffe", "hf", "precomputed", "timm", "v1max"}
QUICKER = {
    "hsm": "[restarts=2,size=8,steps=200]",
    "cnn": "[members=2,epochs=2]",
    "v1like-lca": "[atoms=256,size=32]",
}
SHIPPED = [
    name + QUICKER.get(name, "")
    for name in sorted({*Registry.discover().all(bc.ModelSpec)} - ELSEWHERE)
]


@pytest.mark.parametrize("name", [*SHIPPED, "simulated-mouse", "simulated-macaque"])
def test_every_shipped_plugin_keeps_the_contract(name, request):
    try:
        bc.check_plugin(name)
    except bc.Unavailable:
        request.getfixturevalue("mirror")
        bc.check_plugin(name)


@pytest.mark.parametrize("estimator", [Ridge(), SVR()])
def test_scikit_learn_estimators_are_encoding_models(estimator, recording):
    bc.check_plugin(estimator)
    data = recording(subjects=1, split=["train"] * 50 + ["validation"] * 10)
    x, y = data.images.astype(np.float32).reshape(60, -1), data.sessions[0].responses.mean(axis=0)
    run = bc.run(bc.SklearnModel(estimator, size=6), data)
    expected = np.corrcoef(estimator.fit(x[:50], y[:50, 2]).predict(x[50:]), y[50:, 2])[0, 1]
    assert run.units.r[2] == pytest.approx(expected, abs=1e-4)
    assert run.results[0].model.label == type(estimator).__name__


def test_an_unseeded_ensemble_is_seeded_and_named(recording):
    (result,) = bc.run(RandomForestRegressor(2, max_features=5), recording(subjects=1)).results
    assert (result.model.label, result.status) == ("RandomForestRegressor", "ok")


def test_precomputed_features_are_joined_by_id(project, score):
    ids, images = bc.load_stimuli("data.npz")
    order = np.random.default_rng(0).permutation(len(ids))
    np.savez("shuffled.npz", ids=ids[order], features=images[order])
    np.savez("from_one.npz", ids=np.arange(1, 61), features=images)
    np.savez("other_set.npz", ids=np.arange(70), features=np.eye(70))
    np.savez("no_ids.npz", features=images)
    bc.check_plugin("precomputed[file=shuffled.npz]")
    refusals = {
        "from_one": "no features for '0'",
        "other_set": "70 numbered",
        "no_ids": "needs `ids`",
    }
    names = {name: f"precomputed[file={name}.npz]" for name in ("shuffled", *refusals)}
    run = bc.run(["pixels", *names.values()], "data.npz")
    assert score(run, model=names["shuffled"]).score == score(run, model="pixels").score
    for name, message in refusals.items():
        assert message in score(run, model=names[name]).reason
    assert run.exit_code == 2
