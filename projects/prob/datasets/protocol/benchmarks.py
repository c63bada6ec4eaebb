"""The class schedules of the published benchmarks, in the order of the authors' classifier rows."""

from ...errors import InputError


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


BENCHMARKS = {
    "M-OWODB": [
        VOC_CLASSES,
        ["truck", *_STREET, *_WILDLIFE, *_ACCESSORIES_AND_APPLIANCES],
        _SPORTS_AND_FOOD,
        ["bed", "toilet", *_INDOOR],
    ],
    "S-OWODB": [
        [*_VOC_ANIMALS_AND_VEHICLES, *_WILDLIFE, "truck", "person"],
        [
            *_STREET,
            *_names("chair, diningtable, pottedplant"),
            *_ACCESSORIES_AND_APPLIANCES,
            *_names("bed, toilet, sofa"),
        ],
        _SPORTS_AND_FOOD,
        [*_INDOOR, "tvmonitor", "bottle"],
    ],
    "VOC": [VOC_CLASSES],
    **{f"VOC {first}+{20 - first}": [VOC_CLASSES[:first], VOC_CLASSES[first:]] for first in (10, 15, 19)},
}


def benchmark_tasks(name: str) -> list[list[str]]:
    """The classes of each task of a benchmark. For a recipe's ``tasks``."""
    if name not in BENCHMARKS:
        raise InputError(f"There is no benchmark {name!r}; choose one of {list(BENCHMARKS)}.")
    return [list(names) for names in BENCHMARKS[name]]
