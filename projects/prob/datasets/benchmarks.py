"""The class schedules of the published benchmarks, in the order of the authors' classifier rows."""

from typing import NamedTuple

from ..errors import InputError


def _names(text: str) -> list[str]:
    return text.split(", ")


VOC_CLASSES = _names(
    "aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, horse, "
    "motorbike, person, pottedplant, sheep, sofa, train, tvmonitor"
)
_STREET = _names("traffic light, fire hydrant, stop sign, parking meter, bench")
_WILDLIFE = _names("elephant, bear, zebra, giraffe")
_ACCESSORIES_AND_APPLIANCES = _names(
    "backpack, umbrella, handbag, tie, suitcase, microwave, oven, toaster, sink, refrigerator"
)
_SPORTS_AND_FOOD = _names(
    "frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, "
    "tennis racket, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake"
)
_INDOOR = _names(
    "laptop, mouse, remote, keyboard, cell phone, book, clock, vase, scissors, teddy bear, hair drier, "
    "toothbrush, wine glass, cup, fork, knife, spoon, bowl"
)
_VOC_ANIMALS_AND_VEHICLES = _names(
    "aeroplane, bicycle, bird, boat, bus, car, cat, cow, dog, horse, motorbike, sheep, train"
)


class Benchmark(NamedTuple):
    name: str
    release_name: str  # what the authors' release calls it
    objectness_weight: float
    tasks: list[list[str]]


BENCHMARKS = (
    Benchmark(
        "M-OWODB",
        "TOWOD",
        8e-4,
        [
            VOC_CLASSES,
            ["truck", *_STREET, *_WILDLIFE, *_ACCESSORIES_AND_APPLIANCES],
            _SPORTS_AND_FOOD,
            ["bed", "toilet", *_INDOOR],
        ],
    ),
    Benchmark(
        "S-OWODB",
        "OWDETR",
        1e-3,
        [
            [*_VOC_ANIMALS_AND_VEHICLES, *_WILDLIFE, "truck", "person"],
            [
                *_STREET,
                "chair",
                "diningtable",
                "pottedplant",
                *_ACCESSORIES_AND_APPLIANCES,
                "bed",
                "toilet",
                "sofa",
            ],
            _SPORTS_AND_FOOD,
            [*_INDOOR, "tvmonitor", "bottle"],
        ],
    ),
)


def find_benchmark(name: str) -> Benchmark:
    """By our name or the release's, in any case, with or without the hyphen."""
    for benchmark in BENCHMARKS:
        if name.upper().replace("-", "") in (benchmark.name.replace("-", ""), benchmark.release_name):
            return benchmark
    raise InputError(f"There is no benchmark {name!r}; choose one of {[known.name for known in BENCHMARKS]}.")
