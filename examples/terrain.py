"""Maps terrain from scattered heights.

The elevations around the Jacksboro fault come with matplotlib. The model trains on patches of the
western part, and is tested on the eastern.
"""

import itertools

import numpy as np
from matplotlib import cbook
from options import parse

nps, seconds, output = parse(__doc__, seconds=60)

heights = cbook.get_sample_data("jacksboro_fault_dem.npz")["elevation"] / 100  # Hectometres.
rng, side = np.random.default_rng(0), 40


def survey(region, num_context, size=8):
    """Picks scattered cells of some patches. Inputs are in cells, and heights around their mean."""
    corners = rng.integers(np.array(region.shape)[:, None] - side, size=(size, 2, 1))
    x = rng.integers(side, size=(size, 2, num_context + 400))
    y = region[tuple((corners + x).swapaxes(0, 1))][:, None]
    y -= y[..., :num_context].mean(axis=-1, keepdims=True)
    return x[..., :num_context], y[..., :num_context], x[..., num_context:], y[..., num_context:]


model = nps.construct_convgnp(
    dim_x=2,
    likelihood="het",
    points_per_unit=0.5,
    unet_channels=(32,) * 3,
    unet_strides=(1, 2, 2),
    unet_kernels=3,
)
tasks = (survey(heights[:, :280], rng.integers(33, 128)) for _ in itertools.count())
model = nps.fit(model, tasks, seconds=seconds).model

test = survey(heights[:, 280:], 100, size=32)
print(nps.evaluate(model, test))
nps.plot.field(model, test, title="Height above the mean (100 m)").savefig(output / "terrain.png")
