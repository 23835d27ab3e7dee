import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import pylod
from pylod import SLModel
from tests.mixture import oracles

X, ITEMS = oracles.mixed_frame()
KINDS = list(ITEMS.values())
pytestmark = pytest.mark.filterwarnings("ignore:.*are left out")
C, R, N = "categorical", "continuous", "count"

# Kinds, classes, rows and the share of gaps: partly filled vectors and tiles, several shards, no
# categorical item at all, the log-space path of wide data, and densities that underflow.
CASES = {
    "one item": ([R], 1, 5, 0),
    "real": ([R] * 3, 3, 61, 0),
    "mixed": ([R, C, R, C], 9, 203, 0.2),
    "long": ([C, R, R], 5, 9001, 0.1),
    "wide": ([C] * 280 + [R] * 2, 2, 150, 0.05),
    "counts": ([N, R, C, N], 6, 203, 0.2),
    "many reals": ([R] * 500 + [C], 2, 40, 0),
}


@pytest.fixture(scope="module")
def model():
    return SLModel(2, items=ITEMS, tol=1e-13, random_state=0).fit(X)


def plain_em(case, variances="free", **settings):
    kinds, n_classes, n_rows, gaps = CASES[case]
    rng = np.random.default_rng(0)
    start = oracles.random_model(rng, kinds, n_classes, apart=min(1, 3 / len(kinds)))
    rows, weights = oracles.random_rows(rng, *start, kinds, n_rows, gaps), rng.uniform(1, 2, n_rows)
    model = SLModel(
        n_classes,
        items=dict(enumerate(kinds)),
        variances=variances,
        categories=[[0, 1, 2] if kind == C else None for kind in kinds],
        **{"init": start, "max_iter": 2, "tol": 0, "accelerate": False} | settings,
    )
    return model.fit(rows, sample_weight=weights), start, kinds, rows, weights


@pytest.mark.parametrize("variances", ["free", "equal"])
@pytest.mark.parametrize("case", CASES)
def test_steps_and_inference_match_the_oracle(case, variances, isa):
    model, expected, kinds, rows, weights = plain_em(case, variances)
    for _ in range(2):
        expected = oracles.em_step(*expected, kinds, rows, weights, variances)
    order = np.argsort(-expected[0])
    assert_allclose(model.prior_, expected[0][order], rtol=1e-9)
    assert_allclose(np.hstack(model.emissions_), np.hstack(expected[1])[order], 1e-8, 1e-13)
    log_p, posterior = oracles.infer(*expected, kinds, rows)
    assert model.log_likelihood_ == pytest.approx(np.average(log_p, weights=weights), rel=1e-11)
    assert_allclose(model.score_samples(rows), log_p, rtol=1e-9, atol=1e-13)
    assert_allclose(model.predict_proba(rows), posterior[:, order], atol=1e-9)


def test_every_thread_count_gives_the_same_bits(isa):
    fits = [plain_em("long", accelerate=True, max_iter=9, n_threads=n)[0] for n in (1, 2, 7)]
    assert_array_equal(
        [np.hstack(fit.emissions_) for fit in fits], [np.hstack(fits[0].emissions_)] * 3
    )


def test_a_row_that_the_tables_and_the_densities_pull_apart_is_redone_in_logs(isa):
    kinds = [C] * 4 + [R]
    start = [0.5, 0.5], [*[np.array([[1, 1e-100], [1e-100, 1]])] * 4, np.array([[0, 1], [45, 1.0]])]
    rows = np.array([[0, 0, 0, 0, 45], [1, 1, 1, 1, 0], [0, 0, 0, 0, 1.0]])
    model = SLModel(items={4: R}, init=start, max_iter=0, tol=0).fit(rows)
    assert model.log_likelihood_ == pytest.approx(oracles.infer(*start, kinds, rows)[0].mean())
    assert model.log_likelihood_ < -600


@pytest.mark.parametrize("variances", ["free", "equal"])
def test_standard_errors_match_finite_differences(variances):
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    fit = SLModel(2, items=ITEMS, variances=variances, tol=1e-14, random_state=0)
    fit.fit(X, sample_weight=weights)
    table = np.vstack([fit.prior_, pylod.profile_table(fit)])
    moves = [{(0, 0): 1, (0, 1): -1}]  # each free parameter's effect on that table
    for y in 0, 1:
        moves += [{(1, y): 1}, {(8, y): 1}]
        moves += [{(row, y): 1, (last, y): -1} for row, last in [(3, 5), (4, 5), (6, 7)]]
    classes = [[0], [1]] if variances == "free" else [[0, 1]]
    moves += [{(row, y): 1 for y in ys} for row in (2, 9) for ys in classes]
    jacobian = np.zeros((len(moves), *table.shape))
    for k, move in enumerate(moves):
        jacobian[k][tuple(zip(*move, strict=True))] = list(move.values())
    jacobian *= np.where(table > 10, 10, 1)

    def moved(theta):
        return table + np.tensordot(theta, jacobian, 1)

    def log_p(theta):
        prior, *parts = np.split(moved(theta), [1, 3, 6, 8])
        return oracles.infer(prior[0], [part.T for part in parts], KINDS, X.to_numpy())[0]

    theta = np.zeros(fit.n_parameters_)
    _, bread, outer = oracles.sandwich_parts(log_p, theta, weights)
    methods = {"observed": bread, "opg": np.linalg.inv(outer), "sandwich": bread @ outer @ bread}
    for method, covariance in methods.items():
        errors = pylod.standard_errors(fit, X, weights, method=method)
        expected = oracles.delta_method(moved, theta, covariance)
        assert_allclose(np.vstack([errors.shares, errors.profiles]), expected, rtol=1e-4)


def test_bootstrap_errors_are_in_the_units_of_the_items(model):
    resampled = pylod.standard_errors(model, X, method="bootstrap", random_state=0)
    assert_allclose(
        resampled.profiles, pylod.standard_errors(model, X, method="sandwich").profiles, 0.25
    )


@pytest.mark.parametrize(("scale", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e9), (-1e40, 1e41)])
def test_units_and_origin_change_nothing(model, scale, origin):
    moved = X.assign(a=X.a * scale + origin)
    other = clone(model).fit(moved)
    assert_allclose(other.predict_proba(moved), model.predict_proba(X), atol=1e-5)
    shift = X.a.notna().mean() * np.log(abs(scale))
    assert other.log_likelihood_ == pytest.approx(model.log_likelihood_ - shift, abs=1e-7)
    assert_allclose(other.emissions_[0][:, 1], model.emissions_[0][:, 1] * scale**2, rtol=1e-5)


def test_numbers_are_read_whatever_holds_them(model):
    for column in X.a.astype("Float64"), X.a.astype("category"), X.a.map(repr, "ignore"):
        assert_array_equal(model.score_samples(X.assign(a=column)), model.score_samples(X))
    assert_array_equal(model.score_samples(X[list("dcba")]), model.score_samples(X.to_numpy()))


def test_the_objective_never_falls_and_weights_equal_repeats():
    counts = np.random.default_rng(0).integers(0, 3, len(X))
    model = SLModel(4, items=ITEMS, smoothing=0.5, n_init=2, random_state=0)
    repeated = clone(model).fit(X.loc[X.index.repeat(counts)])
    assert np.diff(model.fit(X, sample_weight=counts).objective_trace_).min() > -1e-12
    assert_array_equal(model.objective_trace_, repeated.objective_trace_)


def test_a_collapsed_start_loses_to_a_sound_one():
    rng = np.random.default_rng(0)
    rows = np.r_[rng.normal(0, 1, 100), rng.normal(5, 1, 100), [2.5] * 12][:, None]
    model = SLModel(3, items=R, variances="free", n_init=60, random_state=0).fit(rows)
    sound = model.starts_.query("~collapsed").objective
    assert model.starts_.objective.max() > sound.max() == model.log_likelihood_
    assert any("collapsed" in note for note in pylod.summary(model, rows).notes)
    with pytest.raises(ValueError, match="collapsed, and was set aside"):
        model.with_start(model.starts_.objective.idxmax())


@pytest.mark.parametrize("variances", ["auto", "equal", "free"])
def test_a_fit_that_can_only_collapse_is_refused(variances):
    frame = pd.DataFrame({"age": [20.0, 30.0] * 20})
    model = SLModel(2, items=R, variances=variances, random_state=0)
    with pytest.raises(
        ValueError, match=r"no sound fit with 2 classes.*column 'age'.*fewer classes"
    ):
        model.fit(frame)
    with pytest.raises(ValueError, match="no sound fit with 2 classes"):
        pylod.bootstrap_lrt(SLModel(1, items=R), model, frame)


def test_a_size_without_a_sound_fit_has_no_statistics_and_no_model():
    models = [SLModel(size, items=R) for size in (1, 2)]
    X = [[20.0], [30.0]] * 20
    with pytest.warns(UserWarning, match="no sound fit with 2 classes.*column 0"):
        table, fitted = pylod.compare_models(
            models, X, lod=False, random_state=0, return_models=True
        )
    assert table.warnings[1] == "no sound fit"
    assert_allclose(table.bic, [40 * np.log(2 * np.pi * np.e * 25) + 2 * np.log(40), np.nan])
    assert np.isnan(table.total_log_likelihood[1])
    assert any("no sound fit with 2 classes" in note for note in table.attrs["notes"])
    assert not hasattr(fitted[1], "log_likelihood_")


def test_groups_that_collapse_apart_are_not_tested():
    x = np.r_[[20.0, 30.0] * 5, np.random.default_rng(0).normal([20, 30] * 100)]
    model = SLModel(2, items=R, random_state=0)
    with pytest.warns(UserWarning, match="other classes than the pooled ones: 'a'"):
        table = pylod.compare_groups(model, x[:, None], np.repeat(["a", "b"], [10, 200]))
    assert "no sound fit" in table.warnings["free"].split("; ")
    assert table.bic.isna().tolist() == [False, False, True]
    assert table.lrt_p_value.isna().tolist() == [True, False, True]


@pytest.mark.parametrize("distance", [1e4, 1e5])
def test_tight_classes_far_apart_are_no_collapse(distance):
    rng = np.random.default_rng(0)
    rows = np.r_[rng.normal(0, 1, 300), rng.normal(distance, 1, 200)][:, None]
    model = SLModel(2, items=R, variances="free", random_state=0).fit(rows)
    assert_allclose(model.emissions_[0][:, 1], [rows[:300].var(), rows[300:].var()], rtol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_wake_sleep_follows_a_collapse_to_its_end(seed):
    rows = [[20.5, 1.5], [30.5, 4.5]] * 20
    with pytest.raises(ValueError, match="next to no variance"):
        pylod.CIModel(2, items=R, variances="free", n_init=3, random_state=seed).fit(rows)


def near_and_far(distance):
    rng = np.random.default_rng(0)
    near = np.r_[rng.normal(0, 1, (300, 2)), rng.normal(3, 1, (200, 2))]
    return near, rng.normal(distance, 1, (100, 2))


@pytest.mark.parametrize("seed", range(4))
def test_leaps_do_not_keep_wake_sleep_in_a_cycle(seed):
    model = pylod.ICIModel(2, items=R, variances="equal", random_state=seed)
    assert model.fit(np.vstack(near_and_far(1e3))).converged_


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("model", [pylod.CIModel, pylod.ICIModel])
def test_wake_sleep_settles_on_tight_classes_far_apart(model, seed):
    near, far = near_and_far(1e5)
    rows = np.r_[near, far]
    two_normals = sum(
        len(part) * (np.log(len(part) / 600) - np.log(2 * np.pi * np.e * part.var(0)).sum() / 2)
        for part in (near, far)
    )
    fitted = model(2, items=R, n_init=3, random_state=seed).fit(rows)
    assert fitted.score(rows) > two_normals / 600 - 1e-4


def test_one_huge_code_takes_a_class_and_leaves_the_others_alone():
    rows = np.r_[np.random.default_rng(0).normal(size=299), 999_999][:, None]
    model = SLModel(2, items=R, variances="equal", as_given=True, random_state=0).fit(rows)
    assert_allclose(model.emissions_[0][0], [rows[:-1].mean(), rows[:-1].var() * 299 / 300], 1e-5)


def test_collapses_reach_comparisons_and_resampling():
    two_values = SLModel(2, items=R, variances="equal")
    with pytest.raises(ValueError, match="no sound fit"):
        pylod.compare_models([two_values], [[20.0], [30.0]] * 20, lod=False, random_state=0)
    nearly_constant = np.eye(40)[:, :1]
    table = pylod.compare_models([SLModel(1, items=R)], nearly_constant, cv=4, lod=False)
    assert table.warnings[0] == "collapsed in a fold"
    assert np.isnan(table.cv_mean_log_likelihood[0])
    model = SLModel(1, items=R).fit(nearly_constant)
    with pytest.warns(pylod.IdentifiabilityWarning, match="of 200 replicates have no sound fit"):
        errors = pylod.standard_errors(model, nearly_constant, method="bootstrap", random_state=0)
    assert errors.profiles.isna().all(axis=None)


def test_an_item_that_one_class_skipped_is_named():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 3)) + 8 * (np.arange(300) >= 200)[:, None]
    rows[200:, 2] = np.nan
    with pytest.warns(ConvergenceWarning, match="no case of class 1 answered column 2"):
        model = SLModel(2, items=R, variances="equal", random_state=0).fit(rows)
    assert "No case of class 1 answered" in pylod.summary(model, rows).warnings[0]
    with pytest.warns(pylod.IdentifiabilityWarning, match="no case of class 1"):
        assert pylod.standard_errors(model, rows, method="bootstrap").shares.isna().all()


def test_imputed_floats_keep_their_type(model):
    assert pylod.impute(model, X.to_numpy(np.float32)).dtype == np.float32
    assert (pylod.impute(model, X.astype(np.float32)).dtypes == np.float32).all()


@pytest.mark.parametrize(
    ("settings", "column", "cause"),
    [
        ({}, 7.0, "column 'a' does not vary"),
        ({}, np.nan, "column 'a' has no answers"),
        ({}, "1,5", "column 'a' must hold numbers.*'1,5'"),
        ({}, X.a.fillna(np.inf), "column 'a' holds inf"),
        ({}, pd.Timestamp("2020-01-01"), "column 'a' must hold numbers"),
        ({"categories": {"a": [0, 1]}}, X.a, "declares levels for column 'a'"),
        ({"items": {"z": R}}, X.a, "items names columns that X lacks: 'z'"),
        ({"items": "normal"}, X.a, "one of 'categorical', "),
        ({"variances": "shared"}, X.a, "variances must be one of"),
        ({"lod_weight": 0.1}, X.a, "lod_weight needs discrete items, and column 'a' is continuous"),
    ],
)
def test_bad_input_is_named(settings, column, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        SLModel(**{"items": ITEMS} | settings).fit(X.assign(a=column))


def test_an_array_names_a_faulty_column_by_its_own_position():
    model = SLModel(items={0: R, 3: R}, n_init=1).fit(X.to_numpy())
    with pytest.raises(ValueError, match="column 2 holds 9"):
        model.predict([[0.0, 1, 9, 100]])


def test_what_is_not_defined_is_refused_by_name(model):
    for job in [
        lambda: pylod.lod(model, X),
        lambda: pylod.mutual_information(model),
        lambda: pylod.estimate_lod(model, X),
        lambda: pylod.lod_by_start(model, X),
        lambda: pylod.plot_profiles(model, items=["a"]),
        lambda: pylod.CIModel(items=ITEMS, method="sampled").fit(X),
        lambda: pylod.Stack([SLModel(4, items=ITEMS), SLModel()]).fit(X),
    ]:
        with pytest.raises(ValueError, match="column 'a' is continuous"):
            job()
    with pytest.raises(ValueError, match="differ in their kinds of item"):
        pylod.compare_models([1, model], X)


def test_the_summary_agrees_with_the_oracle(model):
    log_p, posterior = oracles.infer(model.prior_, model.emissions_, KINDS, X)
    information = (posterior * np.log(posterior / model.prior_)).sum(axis=1).mean()
    result = pylod.summary(model, X)
    assert result.statistics["bic"] == pytest.approx(-2 * log_p.sum() + 15 * np.log(400))
    assert result.statistics["mutual_information"] == pytest.approx(information)
    assert pylod.mutual_information(model, X) == pytest.approx(information)
    assert result.profiles.loc[("d", "mean")].tolist() == model.emissions_[3][:, 0].tolist()
    assert sorted(result.residuals.item_1 + result.residuals.item_2) == [
        "ab",
        "ac",
        "ad",
        "bc",
        "bd",
        "cd",
    ]
    assert result.warnings == []
    first = json.loads(json.dumps(result.to_dict()))["profiles"][0]
    assert (first["level"], first["probability"]) == ("mean", None)
    assert first["estimate"] == model.emissions_[0][0, 0]
    assert "variance" in repr(result)
    assert "variance" in result.to_html()


def test_the_number_of_classes_is_found():
    models = [SLModel(k, items=ITEMS, variances="equal", n_init=3) for k in (1, 2, 3)]
    table = pylod.compare_models(models, X, cv=3, lod=False, random_state=0)
    assert table.bic.idxmin() == 1
    assert table.cv_mean_log_likelihood[1] > table.cv_mean_log_likelihood[0] + 0.3
    assert pylod.bootstrap_lrt(*models[:2], X, n_replicates=19, random_state=0).p_value == 0.05


def test_a_copied_class_is_a_duplicate(model):
    start = model.prior_[[0, 1, 0]] * [0.5, 1, 0.5], [e[[0, 1, 0]] for e in model.emissions_]
    copied = SLModel(3, items=ITEMS, init=start).fit(X)
    assert any(
        w.startswith("Duplicate classes: 1 and 2") for w in pylod.summary(copied, X).warnings
    )


def test_samples_and_imputations_follow_the_model(model):
    rows, classes = model.sample(40_000, random_state=0)
    assert_allclose(rows.d.groupby(classes).agg(["mean", "var"]), model.emissions_[3], rtol=0.04)
    gaps, means = X.d.isna(), model.predict_proba(X) @ model.emissions_[3][:, 0]
    filled = pylod.impute(model, X)
    assert_allclose(filled.d, X.d.where(~gaps, means))
    # Another stream than the one that drew the rows' classes.
    drawn = pylod.impute(model, rows.assign(d=np.nan), method="sample", random_state=1).d
    assert (drawn.mean(), drawn.std()) == pytest.approx((rows.d.mean(), rows.d.std()), rel=0.02)


@pytest.mark.parametrize("cls", [pylod.ILModel, pylod.CIModel, pylod.ICIModel])
def test_models_of_several_latents_take_them_too(cls):
    model = cls(items=ITEMS, n_init=3, random_state=0).fit(X)
    log_p, _ = oracles.infer(model.prior_, model.emissions_, KINDS, X)
    assert model.log_likelihood_ == pytest.approx(log_p.mean())
    assert model.log_likelihood_ > SLModel(1, items=ITEMS).fit(X).log_likelihood_ + 0.3


@pytest.mark.parametrize("rows", [X, X.to_numpy(), X[["a", "d"]]], ids=["frame", "array", "real"])
def test_saving_keeps_the_fit_whatever_the_settings_have_become(rows, tmp_path):
    items = {0: R, 3: R} if isinstance(rows, np.ndarray) else {"a": R, "d": R}
    model = SLModel(items=items, variances="equal", n_init=2, random_state=0).fit(rows)
    pylod.save(model.set_params(items=C, variances="free"), tmp_path / "model.npz")
    for loaded in pylod.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(loaded.score_samples(rows), model.score_samples(rows))
        assert loaded.n_parameters_ == model.n_parameters_
        assert repr(pylod.summary(loaded, rows)) == repr(pylod.summary(model, rows))


@pytest.mark.filterwarnings("ignore:the search spent its budget")
def test_a_search_goes_on_though_its_first_hundred_starts_collapse(data_dir):
    case = json.loads((data_dir / "studies/reference.json").read_text())["cases"]["pisa_profiles"]
    rows = pd.read_csv(data_dir / "studies" / case["data"])
    model = SLModel(4, items=R, variances="free", random_state=13).fit(rows)  # an unlucky seed
    mplus = case["fits"]["free_k4"]["loglik"]
    assert model.log_likelihood_ * len(rows) == pytest.approx(mplus, abs=0.002)


@pytest.mark.parametrize("name", [f"{v}_k{k}" for v in ("equal", "free") for k in range(1, 5)])
def test_the_pisa_profiles_of_mplus(name, data_dir):
    case = json.loads((data_dir / "studies/reference.json").read_text())["cases"]["pisa_profiles"]
    rows, mplus = pd.read_csv(data_dir / "studies" / case["data"]), case["fits"][name]

    def table(suffix=""):
        return np.array([mplus[key + suffix][c] for c in rows for key in ("means", "variances")])

    model = SLModel(mplus["n_classes"], items=R, variances=mplus["variances_model"], tol=1e-12)
    if name == "free_k4":  # about one random start in several thousand ends there
        shares = np.divide(mplus["class_shares"], sum(mplus["class_shares"]))
        model.init = shares, [part.T for part in np.split(table(), 4)]
    model.set_params(random_state=0).fit(rows)
    order = np.argsort(mplus["class_shares"])[::-1]
    assert model.log_likelihood_ * len(rows) == pytest.approx(mplus["loglik"], abs=0.002)
    assert model.n_parameters_ == mplus["n_parameters"]
    assert_allclose(model.prior_, np.take(mplus["class_shares"], order), atol=0.002)
    expected, errors = table()[:, order], table("_se")[:, order]
    assert (abs(pylod.profile_table(model) - expected) <= np.maximum(0.002, 0.02 * errors)).all(
        axis=None
    )
    ours = pylod.standard_errors(model, rows, method="sandwich").profiles
    assert (abs(ours - errors) <= np.maximum(0.001, 0.01 * errors)).all(axis=None)
