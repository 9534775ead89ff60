"""Completes patches of a photograph from a few of their pixels.

The photograph of Grace Hopper comes with matplotlib. Its lower part is for training, and its
upper part for the test.
"""

import matplotlib.pyplot as plt
from matplotlib import cbook
from options import parse

nps, seconds, output = parse(__doc__, seconds=60)

photo = plt.imread(cbook.get_sample_data("grace_hopper.jpg"))[::4, ::4].transpose(2, 0, 1) / 255


def patches(image):
    split = nps.data.Random((0.02, 0.3))
    return nps.data.WindowTasks(None, image, 32, split, overlap=True, batch_size=8, num_tasks=32)


model = nps.construct_convgnp(
    dim_x=2,
    dim_y=3,
    likelihood="het",
    points_per_unit=15.5,
    unet_channels=(24,) * 3,
    unet_strides=(1, 2, 2),
    unet_kernels=3,
)
model = nps.fit(model, patches(photo[:, 64:]), seconds=seconds).model

test = patches(photo[:, 20:64, 40:90])
print(nps.evaluate(model, test))
nps.plot.image(model, test).savefig(output / "image.png")
