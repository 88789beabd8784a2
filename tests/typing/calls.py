"""mypy checks this file, and nothing runs it. Each `ignore` is a mistake that it must catch."""
# mypy: warn-unused-ignores

import numpy as np

import armcore as ac

x = np.ones((1, 8, 8, 4), np.float32)
w = np.ones((3, 3, 4, 4), np.float32)

ac.Conv2d(w, activation="rleu")  # type: ignore[arg-type]
ac.DepthwiseConv2d(w, activation="rleu")  # type: ignore[arg-type]
ac.Linear(w, activation="rleu")  # type: ignore[arg-type]
ac.conv2d(x, w, activation="rleu")  # type: ignore[arg-type]
ac.activate(x, "rleu")  # type: ignore[arg-type]
ac.conv2d(x, w, paddding=1)  # type: ignore[call-arg]
ac.depthwise_conv2d(x, w, groups=1)  # type: ignore[call-arg]
ac.conv_transpose2d(x, w, stride=1.5)  # type: ignore[arg-type]
ac.resize(x, 4, mode="bilinear")  # type: ignore[arg-type]
ac.conv2dd(x, w)  # type: ignore[attr-defined]

word: str = "a released program may hold its options in plain strings"
ac.conv2d(x, w, None, padding=word, layout=word, rounding=word, kernel=word, method=word)
ac.conv2d(x=x, weights=w, out=x, mws=lambda n: n, hints=None, working_space=bytearray(8))
ac.conv2d(x, w, stride=np.int64(2), dilation=[1, 2], padding=np.array([[0, 1], [1, 0]]))
ac.conv2d(x, w, groups=np.int64(1), padding=((0, 1), 2), activation=(0, None))
ac.depthwise_conv2d(x, w, depth_multiplier=np.int64(1), activation=[np.float32(0), 6.0])
ac.Conv2d(w, activation=np.array([0, 6]), padding=[[0, 1], [1, 0]])(x, x)
ac.DepthwiseConv2d(w, activation="relu6", padding=(1, 2)).plan(x.shape)
ac.reference.conv2d(x, w, activation="gelu")
ac.max_pool2d(x, (2, 2), padding="same")
