"""The protocols of the Neural Process Family (Dubois et al., 2020).

A score is the log-likelihood of a task's targets, summed. No standard deviation is below 0.01.
"""

import functools

import numpy as np
from matplotlib.image import imread

from neuralprocesses import data

from .run import Mapped, mnist

PROCESSES = "rbf", "periodic", "noisy-matern", "all", "variable-matern"
TESTS = 10_000
FLOOR = 0.01**2


def in_pixels(rng, batch):
    """Counts a grid's inputs in pixels, so that every pixel has a cell of the lattice."""
    axes = tuple(np.arange(n, dtype="float32") for n in batch["yt"].shape[-2:])
    return {"contexts": [(axes, batch["contexts"][0][1])], "xt": axes, "yt": batch["yt"]}


def thinned(rng, batch):
    """Leaves one task of a batch with at most two context points.

    Only those need the noise of a low-rank Gaussian. If they are rare, it sinks so far below its
    floor that it has no gradient.
    """
    ((xc, yc),) = batch["contexts"]
    yc[0, :, rng.integers(3) :] = np.nan
    return batch | {"contexts": [(xc, yc)]}


class Resplit(data.Tasks):
    """Joins a batch of each source, and draws a new context from the targets of every task.

    Args:
        most: The largest context.
        targets: How many of the points to train on, which are most of a step's cost.
        copies: The number of tasks that are cut from each function.
    """

    def __init__(self, sources, most, targets, copies=1):
        size = copies * sum(source.batch_size for source in sources)
        super().__init__(None, sources[0].seed + 1, size * sources[0].num_batches, size)
        self.sources, self.most, self.targets, self.copies = sources, most, targets, copies

    def draw(self, rng, index):
        batches = [source.batch(index, scores=False) for source in self.sources]
        x, y = (np.concatenate(a * self.copies) for a in zip(*map(listed, batches), strict=True))

        def choose(count):
            order = rng.random((len(y), 1, y.shape[-1])).argsort()[..., :count]
            return (np.take_along_axis(array, order, -1) for array in (x, y))

        (xc, yc), (xt, yt) = choose(rng.integers(self.most + 1)), choose(self.targets)
        return {"contexts": [(xc, yc)], "xt": xt, "yt": yt}


def listed(batch):
    """Returns a batch's targets as scattered points."""
    x, y = batch["xt"], batch["yt"]
    if isinstance(x, tuple):
        x = np.reshape(np.meshgrid(*(axis[0, 0] for axis in x), indexing="ij"), (1, len(x), -1))
    return np.broadcast_to(x, (len(y), *x.shape[1:])), y.reshape(*y.shape[:2], -1)


def read_images(folder):
    """Returns training and test images: MNIST if it is there, and else the folder's pictures."""
    if (folder / "mnist").is_dir():
        return [mnist(folder, part)[0] for part in ("train", "test")]
    paths = sorted(p for p in folder.iterdir() if p.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if len(paths) < 10:
        raise FileNotFoundError(f"{folder} has neither a folder mnist nor ten pictures.")

    def thumbnail(path):
        picture = np.atleast_3d(imread(path))
        picture = picture[..., [0, 1, 2] if picture.shape[2] >= 3 else [0, 0, 0]].transpose(2, 0, 1)
        side, (height, width) = min(picture.shape[1:]), picture.shape[1:]
        square = picture[:, (height - side) // 2 :, (width - side) // 2 :][:, :side, :side]
        return data.npf_image_tasks(square[None], batch_size=1).batch(0)["yt"][0].clip(0, 1)

    return np.split(np.stack(list(map(thumbnail, paths))), [len(paths) - len(paths) // 10])


def image_tasks(run, name, batch_size):
    train, test = read_images(run.data)
    modes = ("train", "test") if name == "zsmm" else (None, None)
    count = min(run.tests or TESTS, len(test))
    size = min(10, count)
    return (
        data.npf_image_tasks(
            train, modes[0], batch_size=min(batch_size, len(train)), seed=run.seed
        ),
        data.npf_image_tasks(test, modes[1], batch_size=size, num_tasks=count - count % size),
    )


def gp_tasks(run, name):
    # The tasks of a batch share their number of context points, so small batches say more.
    count = -(-(run.tests or TESTS) // 4) * 4
    tasks = functools.partial(data.npf_gp_tasks, name, seed=run.seed)
    return tasks(), tasks(batch_size=4, num_tasks=count)


def train_and_test(run, name, model, train, test):
    model, plot = run.fit(model, train, name), run.nps.plot
    run.picture(plot.percentiles(model, test, num_batches=min(test.num_batches, 50)), name)
    run.picture(plot.gif(model, test, run.file(f"{name}.gif")), f"{name}-last")
    return run.score(test, lambda *task: run.nps.loglik(model, *task))


def cnp(run):
    """Trains the original CNP on each data set. The score is that of the first."""
    results = {}
    for name in run.chosen([*PROCESSES, "mnist", "zsmm"]):
        if name in PROCESSES:
            names, size = (PROCESSES[:3], 6) if name == "all" else ([name], 16)
            options = {"seed": run.seed, "batch_size": size, "num_tasks": 1024 * size}
            sources = [data.npf_gp_tasks(own, **options) for own in names]
            train, test = Resplit(sources, 50, targets=32, copies=4), gp_tasks(run, name)[1]
            model = run.nps.construct_cnp()
        else:
            images, test = image_tasks(run, name, 16)
            train = Resplit([images], int(0.3 * 32 * 32), targets=128)
            channels = images.batch(0)["yt"].shape[1]
            model = run.nps.construct_cnp(2, channels, global_layers=(384, 368))
        results[name] = train_and_test(run, name, model, train, test)
    return next(iter(results.values())) | {"kind": "marginal", "parts": results}


def _process(name, run):
    """Trains a ConvGNP, whose score is joint."""
    model = run.nps.construct_convgnp(
        unet_channels=(64,) * 5, unet_strides=(1, 2, 2, 2, 2), epsilon=1e-2
    )
    model.decoder[-1].epsilon = FLOOR
    train, test = gp_tasks(run, name)
    return train_and_test(run, name, model, Mapped(train, thinned), test) | {"kind": "joint"}


def _images(name, run):
    """Trains a ConvCNP with a mixture of Gaussians at each pixel."""
    train, test = (Mapped(tasks, in_pixels) for tasks in image_tasks(run, name, 8))
    model = run.nps.construct_convgnp(
        dim_x=2,
        dim_y=train.batch(0)["yt"].shape[1],
        likelihood="mixture",
        points_per_unit=1,
        unet_channels=(32,) * 4,
        unet_kernels=3,
        unet_strides=(1, 2, 2, 2),
        encoder_scales=0.25,
        encoder_scales_learnable=False,
        decoder_scale=0.25,
        decoder_scale_learnable=False,
        divide_by_density=False,
    )
    model.decoder[-1].epsilon = FLOOR
    return train_and_test(run, name, model, train, test) | {"kind": "marginal"}


rbf, periodic, matern, mixed = (functools.partial(_process, name) for name in PROCESSES[:4])
digits, zsmm = (functools.partial(_images, name) for name in ("mnist", "zsmm"))
