"""Find images that show the same thing: copies of one photo, and frames of one clip."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cddmsl.planning.thumbnails import Thumbnails

Link = tuple[int, int]

_COPY, _SAME_SCENE = 0.05, 0.2  # `Thumbnails.distance`. Different photos, even of blood smears, lie above 0.5.
_NEXT_FRAME = 0.4  # The distance between a clip's frames, as a share of that between any two images.
_MOST_COPIES = 16  # More look-alikes than this come from a fixed camera, or are tiles of one large picture.
_GAP_SHARE, _LEAST_GAP, _MOST_GAP = 0.05, 2, 25  # Frames on either side that count as showing the same moment.

_EDIT = (
    r"(?:aug(?:ment(?:ed|ation))?|[hv]?flip(?:ped|lr|ud)?|mirror(?:ed)?|rot(?:ated?)?|resized?|scaled|crop(?:ped)?"
    r"|tile|blur(?:red)?|nois[ey]|bright(?:ness)?|gr[ae]y|copy|orig(?:inal)?)(?![a-z])"
)
_ROBOFLOW = re.compile(r"(_(jpe?g|png|bmp|webp|tiff?))?\.rf\.\w+")
_EDITED = re.compile(rf"^{_EDIT}(\d+|[-_ ]\d+(?=[-_ ]))?[-_ ]|[-_ .]+{_EDIT}.*|[-_@](\d+x\d+|\dx)$")
_SPLIT = re.compile(r"(?<![a-z])(train(ing|val)?|val(id(ation)?)?|test(ing)?)(?![a-z])")
_CLIP = re.compile(r"(?<![a-z])(frames?|(clip|video|seq)[a-z]?|vid|sequence|mp4|avi|mov|mkv|webm)(?![a-z])")
_NUMBERED = re.compile(r"(.*?)(\d+)(\D*)")


class Siblings:
    """Judges by names and thumbnails. A photo is an image with its copies. A scene also joins a clip's frames."""

    def __init__(self, images: Iterable[Path]) -> None:
        self._images = sorted(set(images))
        self._numbers = {image: number for number, image in enumerate(self._images)}
        self._thumbnails = Thumbnails(self._images)
        self._stems = [_ROBOFLOW.sub("", image.stem.lower()) for image in self._images]
        exported, edited = self._named_copies()
        alike = self._thumbnails.close_pairs(_SAME_SCENE)
        guessed = [edited, [link for link, distance in alike.items() if distance < _COPY]]
        copies = exported + [link for links in guessed for link in self._in_small_groups(links)]
        self._photos = self._groups(copies)
        self._clips = list(self._find_clips())
        frames = [link for clip in self._clips for link in pairwise(clip)]
        self._scenes = self._groups([*exported, *edited, *alike, *frames])

    def groups(self, images: Sequence[Path], largest: int, part_size: int) -> list[list[int]]:
        """Places in `images`, scene by scene. A scene above `largest` is cut into parts, in time order."""
        times = {self._photos[frame]: time for clip in self._clips for time, frame in enumerate(clip)}
        scenes: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for place, image in enumerate(images):
            number = self._numbers[image]
            scenes[self._scenes[number]][self._photos[number]].append(place)
        groups = []
        for photos in scenes.values():
            size = sum(map(len, photos.values()))
            count = 1 if size <= largest else min(max(size // part_size, 1), len(photos))
            for part in np.array_split(sorted(photos, key=lambda photo: times.get(photo, 0)), count):
                groups.append([place for photo in part for place in photos[photo]])
        return groups

    def of(self, images: Iterable[Path], frames: bool = True) -> set[Path]:
        """The images, their copies and, with `frames`, the frames just before and after them."""
        given = {self._photos[self._numbers[image]] for image in images}
        photos = set(given)
        for clip in self._clips if frames else ():
            gap = int(np.clip(len(clip) * _GAP_SHARE, _LEAST_GAP, _MOST_GAP))
            for time, frame in enumerate(clip):
                if self._photos[frame] in given:
                    photos.update(self._photos[near] for near in clip[max(time - gap, 0) : time + gap + 1])
        return {image for image, photo in zip(self._images, self._photos, strict=True) if photo in photos}

    def _groups(self, links: Sequence[Link]) -> list[int]:
        """For each image, the number of its connected group."""
        ends = tuple(np.array(links, int).reshape(-1, 2).T)
        graph = coo_array((np.ones(len(links)), ends), shape=(len(self._images),) * 2)
        return connected_components(graph.tocsr(), directed=False)[1].tolist()

    def _in_small_groups(self, links: Sequence[Link]) -> list[Link]:
        sizes = np.bincount(groups := self._groups(links))
        return [link for link in links if sizes[groups[link[0]]] <= min(_MOST_COPIES, len(groups) / 2)]

    def _named_copies(self) -> tuple[list[Link], list[Link]]:
        """Roboflow's copies, which are certain, and names such as `a_flip` and `a_1` beside `a`, which are likely."""
        exported, by_original = defaultdict(list), defaultdict(list)
        for number, (image, stem) in enumerate(zip(self._images, self._stems, strict=True)):
            if stem != image.stem.lower():
                exported[_family(image.parent), stem].append(number)
            by_original[_family(image.parent), _EDITED.sub("", stem)].append(number)
        edited: list[Link] = []
        for (family, original), numbers in by_original.items():
            # Plain names repeat between splits by chance: `train/1.jpg` is not `val/1.jpg`.
            splits = {tuple(_SPLIT.findall(str(self._images[number].parent).lower())) for number in numbers}
            if len(splits) == 1 or any(self._stems[number] != original for number in numbers):
                edited += pairwise(numbers)
            if shorter := by_original.get((family, re.sub(r"[-_][^-_]*$", "", original))):
                edited.append((numbers[0], shorter[0]))
        return [link for numbers in exported.values() for link in pairwise(numbers)], edited

    def _find_clips(self) -> Iterator[list[int]]:
        """Numbered images are a clip if their name or folder says so, or for as long as each is like the next."""
        limit = max(_NEXT_FRAME * self._thumbnails.typical_distance(), _COPY)
        for title, frames in self._sequences():
            if _CLIP.search(title):
                yield frames
                continue
            for alike, run in groupby(pairwise(frames), lambda link: self._thumbnails.distance(*link) < limit):
                if alike and len(links := list(run)) > 1:
                    yield [links[0][0], *(link[1] for link in links)]

    def _sequences(self) -> Iterator[tuple[str, list[int]]]:
        """Images whose names differ only in their last number, in its order, with their name and folder."""
        numbered = defaultdict(list)
        for number, (image, stem) in enumerate(zip(self._images, self._stems, strict=True)):
            if match := _NUMBERED.fullmatch(_EDITED.sub("", stem)):
                numbered[_family(image.parent), match[1], match[3]].append((int(match[2]), image.parent, number))
        for (family, *words), frames in numbered.items():
            title = " ".join([family.name, *words])
            # A clip may be spread over `train` and `val`, unless both count their frames from the start.
            spread = len({frame[:2] for frame in frames}) == len({frame[0] for frame in frames})
            sequences: dict[Path | None, dict[int, int]] = defaultdict(dict)
            for time, folder, number in sorted(frames):
                sequences[None if spread else folder].setdefault(time, number)
            yield from ((title, list(sequence.values())) for sequence in sequences.values())


@cache
def _family(folder: Path) -> Path:
    """The folder without the parts that only name a split or an edit."""
    parts = (_SPLIT.sub("", part.lower()) for part in folder.parts)
    return Path(*(part for part in parts if not re.fullmatch(rf"{_EDIT}|images|img1?", part)))
