"""Time the default model on one photo: python benchmarks/one_photo.py PHOTO"""

import statistics
import sys
import timeit
from functools import partial

import prob_owod

# isort: split
from mmdet.apis import inference_detector

model = prob_owod.load_model()
detect = partial(inference_detector, model, sys.argv[1])
for model.precision in ("auto", "float32"):
    detect()  # the first call loads the kernels
    seconds = statistics.median(timeit.repeat(detect, number=1, repeat=7))
    print(f"precision {model.precision}: {seconds:.2f} s, from the file to the boxes")
