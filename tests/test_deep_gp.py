import lab as B
import numpy as np
import pytest
from scipy import special, stats
from scipy.spatial.distance import cdist

from neuralprocesses import data

from .backends import BACKENDS
from .helpers import close, numpy, weights

TORCH = BACKENDS["torch"]


def eq(x, y, length=1.0):
    return np.exp(-0.5 * cdist(x.T / length, y.T / length, "sqeuclidean"))


def perturb(nps, model, size=0.2):
    rng = np.random.default_rng(0)
    values = {k: v + rng.normal(0, size, v.shape) for k, v in sorted(weights(model).items())}
    nps.set_parameters(model, values)
    return model


def dense_layer(layer, x):
    """Returns a layer's moments and divergence from the formulas without whitening."""
    w = {name: value.astype(float) for name, value in weights(layer).items()}
    z, length, scale = w["inducing"].T, np.exp(w["log_lengths"]), np.exp(w["log_scale"])
    prior = scale**2 * (eq(z, z, length) + layer.jitter * np.eye(layer.num_inducing))
    cross, lower = scale**2 * eq(z, x, length), np.linalg.cholesky(prior)
    roots = np.tril(w["whitened_lower"], -1) + np.eye(len(prior))
    roots = lower @ (roots * np.exp(w["whitened_log_sd"])[:, None])
    means, covariances = w["whitened_mean"] @ lower.T, roots @ roots.swapaxes(1, 2)
    gain, precision = np.linalg.solve(prior, cross), np.linalg.inv(prior)
    trend = {"zero": 0, "identity": x}[layer.mean] if layer.mean != "pca" else w["projection"] @ x
    var = scale**2 + np.einsum("mn,cmk,kn->cn", gain, covariances - prior, gain)
    divergence = sum(
        np.trace(precision @ s) + m @ precision @ m - len(m) - np.linalg.slogdet(precision @ s)[1]
        for m, s in zip(means, covariances, strict=True)
    )
    return trend + means @ gain, var, divergence / 2


@pytest.mark.parametrize(("dim", "mean"), [(2, "identity"), (5, "pca")])
def test_a_layer_matches_the_dense_formulas(backend, nps, rng, dim, mean):
    layer, x = perturb(nps, nps.SparseGP(dim, 2, 6, mean=mean)), rng.standard_normal((dim, 7))

    def run(x):
        return layer(x).mean[0], layer(x).var[0], layer.divergence()

    results = backend.compile(run)(backend.array(x[None]))
    for ours, expected in zip(results, dense_layer(layer, x), strict=True):
        close(ours, expected)


def test_the_closed_form_gradients_of_the_variance(rng):
    layer = perturb(TORCH.nps, TORCH.nps.SparseGP(2, 2, 3, dtype="float64"))
    x, check = TORCH.array(rng.standard_normal((2, 4)), "float64"), TORCH.framework.autograd
    inputs = x.requires_grad_(), *layer.parameters()
    assert check.gradcheck(lambda x, *_: layer(x).var, inputs)
    assert check.gradgradcheck(lambda x, *_: layer(x).var, inputs)


def test_one_layer_with_inducing_points_at_the_data_is_an_exact_gp(rng):
    nps, torch, noise = TORCH.nps, TORCH.framework, 0.09
    x, y, xt = rng.uniform(-3, 3, (2, 12)), rng.standard_normal((1, 12)), rng.normal(size=(2, 5))
    layer = nps.SparseGP(2, 1, 12, jitter=1e-12, dtype="float64")
    head = nps.HomogeneousGaussianLikelihood(noise=noise - 1e-6, dtype="float64")
    model = nps.DeepGP(nps.Chain(layer, head), dim_x=2, num_data=12)
    model.initialise(x)
    free = [p for name, p in layer.named_parameters() if "whitened" in name]
    optimiser = torch.optim.LBFGS(
        free, max_iter=500, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    def loss():
        optimiser.zero_grad()
        (value := -nps.elbo(model, x, y)).backward()
        return value

    optimiser.step(loss)
    length = np.exp(numpy(layer.log_lengths))
    covariance, cross = eq(x, x, length) + noise * np.eye(12), eq(x, xt, length)
    gain = np.linalg.solve(covariance, cross)
    close(nps.elbo(model, x, y), stats.multivariate_normal(cov=covariance).logpdf(y[0]), 1e-7)
    close(model(xt).mean, y @ gain, 1e-4)
    close(model(xt).noiseless.var, [1 - np.sum(cross * gain, axis=0)], 1e-4)
    close(model(xt).var, numpy(model(xt).noiseless.var) + noise)


def problem(rng, likelihood, n=9):
    x = rng.normal(50, 10, (3, n))
    return x, np.eye(2)[:, np.arange(n) % 2] if likelihood == "categorical" else rng.normal(
        5, 3, (2, n)
    )


@pytest.mark.parametrize("likelihood", ["gaussian", "categorical"])
def test_the_bound_and_the_mixture_match_naive_sampling(backend, nps, rng, likelihood):
    x, y = problem(rng, likelihood)
    model = nps.construct_deep_gp(x, y, 2, 2, 4, likelihood=likelihood, num_components=512)
    _, first, last, head = perturb(nps, model).decoder
    mean, var, spent = dense_layer(first, stats.zscore(x, axis=1))
    hidden = rng.normal(mean, var**0.5, (4000, 2, 9))
    mean, var, more = dense_layer(last, np.hstack(hidden))
    f = np.stack(np.split(rng.normal(mean, var**0.5), 4000, axis=1))
    if likelihood == "gaussian":
        f = y.mean(1)[:, None] + y.std(1)[:, None] * f
        terms = stats.norm.logpdf(y, f, (y.std(1) * np.exp(numpy(head.log_sd)))[:, None])
    else:
        terms, f = (y * special.log_softmax(f, axis=1)).sum(1), special.softmax(f, axis=1)

    def run(state, model, x, y):
        return nps.elbo(state, model, x, y, num_samples=4000)[1], model(x).mean, model(x).logpdf(y)

    bound, mean, score = backend.compile(run)(backend.state(0), model, *map(backend.array, (x, y)))
    close(bound, terms.mean(0).sum() - spent - more, 0.01)
    close(mean, f.mean(0), 0.03)
    close(score, (special.logsumexp(terms, axis=0) - np.log(4000)).sum(), 0.03)


def test_minibatches_add_up_to_the_whole_bound_without_missing_values(rng):
    nps, (x, y) = TORCH.nps, problem(rng, "gaussian", 11)
    y[:, 3] = y[0, 5] = x[1, 3] = np.nan
    model = perturb(nps, nps.construct_deep_gp(x, y, num_layers=1, num_inducing=4))
    batches = list(data.Minibatches(x, y, batch_size=4).epoch())
    assert [batch["xt"].shape for batch in batches] == [(1, 3, 4), (1, 3, 3), (1, 3, 3)]
    close(sum(nps.elbo(model, b["xt"], b["yt"]) for b in batches)[0], nps.elbo(model, x, y))
    assert model.num_data == 10
    bound, model.divergence_weight = nps.elbo(model, x, y), 0.25
    close(nps.elbo(model, x, y) - bound, 0.75 * model.decoder[1].divergence())


def test_fit_learns_in_raw_units_and_the_file_loads_anywhere(nps, rng, tmp_path):
    x = 1e4 + 100 * rng.uniform(-1, 1, (1, 128))
    y = 500 + 20 * np.sin((x - 1e4) / 30) + rng.normal(0, 2, x.shape)
    model = nps.construct_deep_gp(x, y, num_inducing=10)
    model = nps.fit(model, data.Minibatches(x, y), steps=250, progress=False).model
    nps.save(model, tmp_path / "gp")
    result = TORCH.nps.evaluate(TORCH.nps.load(tmp_path / "gp"), (x[None], y[None]))
    assert result.rmse < 2.5
    assert result.coverage(0.95) > 0.9


def test_the_mean_is_the_principal_components_and_stays_so(nps, rng):
    x = rng.standard_normal((4, 60)) * [[1], [9], [0.1], [3]]
    model = nps.construct_deep_gp(x, x[:1], width=2, num_inducing=3, standardise=False)
    layer = nps.fit(model, (x[None], x[None, :1]), steps=2, progress=False).model.decoder[1]
    axes = np.linalg.svd((x.T - x.mean(1)), full_matrices=False)[2][:2]
    close(abs(numpy(layer.projection)), abs(axes), 1e-6)


def test_inducing_points_start_at_the_centres_of_clusters(rng):
    centres = np.array([[-9.0, 0, 9]])
    layer = TORCH.nps.SparseGP(1, 1, 3)
    layer.initialise(rng.normal(np.repeat(centres, 50, axis=1), 0.1))
    close(np.sort(numpy(layer.inducing).T), centres, 0.01)


def test_a_deep_kernel_and_time_stamps(nps, rng):
    x = 1.7e9 + np.arange(40.0)[None]
    links = nps.Standardise.fit(x), nps.MLP(1, 2, (8,), gain=1), nps.SparseGP(2, 1, 5, "matern32")
    model = nps.DeepGP(nps.Chain(*links, nps.HomogeneousGaussianLikelihood()), 1, 40)
    model.initialise(x)
    mean = numpy(perturb(nps, model)(x).mean)
    assert len(np.unique(mean)) == 40


def test_fit_keeps_time_stamps_apart_or_says_why_not(backend, nps, rng):
    x, y = np.arange(40.0)[None], rng.standard_normal((1, 40))

    def trained(x):
        model = nps.construct_deep_gp(x, y, num_layers=1, num_inducing=5, standardise=False)
        return nps.fit(model, data.Minibatches(x, y), steps=3, progress=False).model(x).mean

    if backend is BACKENDS["jax"]:
        with pytest.raises(ValueError, match="Subtract an origin"):
            trained(1.7e9 + x)
    else:
        close(trained(1.7e9 + 60 * x), numpy(trained(x)), 1e-3)


def test_a_kernel_is_saved_and_a_prediction_is_drawn(rng, tmp_path):
    nps, x = TORCH.nps, rng.standard_normal((1, 9))
    model, other = (nps.construct_deep_gp(x, x, kernel=data.Matern(n, 1.5)) for n in (0.5, 2))
    nps.save(perturb(nps, model), tmp_path / "gp")
    close(nps.load(tmp_path / "gp")(x).var, model(x).var, 0)
    with pytest.raises(ValueError, match="another architecture"):
        nps.load(tmp_path / "gp", other)
    ends = nps.plot.prediction(model, data.Minibatches(x, x)).axes[0].get_xlim()
    assert ends[0] <= x.min() < x.max() <= ends[1]
    x = rng.standard_normal((2, 9))
    assert nps.plot.field(nps.construct_deep_gp(x, x[0]), data.Minibatches(x, x[0])).axes
    assert nps.plot.prediction(nps.construct_cnp(), data.DeepGPGenerator()).axes


def test_a_prediction_depends_on_nothing_but_its_point(rng):
    nps, (x, y) = TORCH.nps, problem(rng, "gaussian")
    model = perturb(nps, nps.construct_deep_gp(x, y, num_layers=3, num_inducing=4))
    axes = tuple(np.linspace(30, 70, n) for n in (20, 12, 10))
    whole, part = (
        model(axes),
        model([[[axes[0][-1]], [axes[1][3]], [axes[2][5]]]] * np.ones((2, 1, 1))),
    )
    close(part.var[1, :, 0], whole.var[:, -1, 3, 5])
    assert model(x[:, :0]).mean.shape == (2, 0)
    assert nps.predict(model, x, num_samples=3)[3].shape == (3, 2, 9)


def test_errors_name_the_cause(rng):
    nps, (x, y) = TORCH.nps, problem(rng, "categorical")
    model = nps.construct_deep_gp(x, y, likelihood="categorical")
    for call, message in [
        (lambda: nps.construct_deep_gp(x.T, y.T), "transpose them"),
        (lambda: nps.construct_deep_gp(x[:1].T, y[:1].T), "transpose them"),
        (lambda: nps.construct_deep_gp(x, y[0], likelihood="categorical"), "must be one-hot"),
        (lambda: nps.construct_deep_gp(x * np.nan, y), "x holds NaN"),
        (lambda: nps.construct_deep_gp(x, y * np.nan), "all are missing"),
        (lambda: nps.construct_deep_gp(x, y, kernel="rbf"), "kernel must be one of 'eq'"),
        (lambda: nps.elbo(model, x, 2 * y), "one-hot over the 2 channels"),
        (lambda: nps.construct_deep_gp(x, y + 1e8), "float32 cannot resolve"),
        (lambda: nps.construct_deep_gp(x, y * 1e20), "float32 cannot resolve"),
        (lambda: nps.fit(model, data.Minibatches(x[:, :5], y[:, :5]), steps=1), "has 5 points"),
        (lambda: model(x.T), "dim_x is 3"),
        (lambda: model(x, y, x), "Give it xt alone"),
        (lambda: nps.DeepGP(nps.Chain(nps.SparseGP(1, 1)), 1, 9), "must be a Chain that ends in"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="put them in a DeepGP"):
        nps.Chain(nps.SparseGP(3, 3), nps.SparseGP(3, 1))(TORCH.array(x))


def test_the_exact_density_and_prediction_match_scipy(backend, nps, rng):
    x, y = rng.normal(5, 3, (1, 6)), rng.normal(9, 2, 6)
    gp, positions = nps.TwoLayerGP(x, y), 0.5 * rng.standard_normal((2, 11))
    expected, means, standard = [], [], stats.zscore(x, axis=1)
    for position in positions:
        a, b, length, scale, noise = gp.hyperparameters(position).values()
        root = np.linalg.cholesky(eq(standard, standard, a) + 1e-4 * np.eye(6))
        hidden = standard + b * root @ position[5:]
        prior = scale**2 * eq(hidden, hidden, length)
        covariance = prior + (noise**2 + 1e-4 * scale**2) * np.eye(6)
        likelihood = stats.multivariate_normal(cov=covariance).logpdf(stats.zscore(y))
        expected.append(likelihood + stats.norm.logpdf(position).sum())
        means.append([y.mean() + prior @ np.linalg.solve(covariance, y - y.mean())])
    ours = numpy(backend.compile(gp.log_density)(backend.array(positions)))
    close(np.diff(ours), np.diff(expected), 5e-3)
    close(gp.predict(backend.array(positions), x).mean, np.array(means), 0.03)
    gradient = TORCH.gradient(lambda p: B.sum(gp.log_density(p)), TORCH.array(positions))
    assert gradient.isfinite().all()


def test_the_deep_generator_warps_a_stationary_process():
    options = {"kernel": data.EQ(0.5), "noise": 0, "num_context": 0, "num_target": 2}
    options |= {"batch_size": 20_000, "num_tasks": 20_000}
    batch = data.DeepGPGenerator(hidden=[data.EQ(0.3, scale=0.4)], **options).batch(0)
    gaps, y = np.diff(batch["xt"][:, 0])[:, 0], batch["yt"][:, 0]
    # The warped distance is Gaussian, and so the expectation of the kernel has a closed form.
    width = 0.5**2 + 2 * 0.4**2 * (1 - np.exp(-0.5 * gaps**2 / 0.3**2))
    near, expected = abs(gaps) < 0.2, 0.5 / width**0.5 * np.exp(-0.5 * gaps**2 / width)
    squares = np.diff(y)[near, 0] ** 2
    assert squares.mean() == pytest.approx(2 - 2 * expected[near].mean(), rel=0.15)
    assert squares.mean() > 1.4 * np.mean(2 - 2 * np.exp(-2 * gaps[near] ** 2))
    assert "pred_logpdf" not in batch
