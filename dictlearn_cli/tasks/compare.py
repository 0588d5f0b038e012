"""Comparing an image, or a folder of them, with references: scores, a picture or a review page."""

from collections import defaultdict
from dataclasses import asdict, astuple, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.batch.run import Run
from dictlearn_cli.io.atomic import write_bytes
from dictlearn_cli.io.containers import image_names
from dictlearn_cli.io.discovery import Input, find_inputs
from dictlearn_cli.io.fingerprints import part_of
from dictlearn_cli.io.formats import stem_of
from dictlearn_cli.io.images import write_picture
from dictlearn_cli.io.provenance import stored_record
from dictlearn_cli.io.stored_paths import stored_names
from dictlearn_cli.io.streams import is_standard_stream
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.trials import CompareSettings
from dictlearn_cli.settings.warning import warn
from dictlearn_cli.tasks.review.page import Entry, render_review
from dictlearn_cli.tasks.review.panels import Panels, draw_panels
from dictlearn_cli.tasks.review.scoring import Scores, open_pair, read_pair, score_pair
from dictlearn_cli.tasks.review.side_by_side import draw_side_by_side


@dataclass(frozen=True)
class Comparison:
    """What all pairs of images share."""

    settings: CompareSettings
    reading: ReadSettings
    nodata: float | None
    output: str | None
    is_page: bool  # whether the output is a review page, and not a picture


def compare_images(run: Run, how: Comparison, reference: str, image: str) -> None:
    if how.output:
        run.claim_output(reference, image)
    names = stored_names([reference, image])
    scores, entry = _compare(run, how, names[1], Path(reference), Path(image))
    if how.is_page:
        _write_page(run, names, [entry], {})
    elif how.output:
        panels = entry.draw(len(entry.changes) // 2)
        write_picture(how.output, draw_side_by_side(panels, str(scores), how.settings.centre))
    text = "\n".join(filter(None, [scores.in_full(), how.output]))
    run.report.result(text, reference=reference, image=image, **asdict(scores), output=how.output)


def compare_folders(run: Run, how: Comparison, references: str, images: str) -> None:
    """An image belongs to the reference of its name, or else of that name in another format."""
    wanted, offered = _images_in(references, images), _images_in(images, references)
    if all(map(image_names, (Path(references), Path(images)))):  # Two containers, of any names.
        offered = [Input(path, f"{Path(references).name}:{part_of(path)}") for path, _ in offered]
    if how.output:
        refuse_overwriting([how.output], inputs := [found.path for found in wanted + offered])
        run.claim([how.output], inputs)
    names, by_stem, unused = stored_names([references, images]), defaultdict(list), set(offered)
    results, entries, failures = list[Scores](), list[Entry](), dict[str, str]()
    for image in offered:
        by_stem[stem_of(image.name)].append(image)
    with run.report.progress(len(wanted), "file") as bar:
        for reference in wanted:
            matches = by_stem[stem_of(reference.name)]
            matches = [image for image in matches if image.name == reference.name] or matches
            unused -= set(matches)
            try:
                if len(matches) != 1:
                    count = len(matches) or "no"
                    raise InputError(f"{images} has {count} images of its name; give it one")
                scores, entry = _compare(run, how, reference.name, reference.path, matches[0].path)
            except InputError as error:
                run.report.failure(reference.path, str(error))
                failures[reference.name] = _with_names(str(error), [references, images], names)
            else:
                results.append(scores)
                entries.append(entry)
                record = {"reference": reference.path, "image": matches[0].path} | asdict(scores)
                run.report.result(f"{reference.name}  {scores.in_full()}", **record, output=None)
            bar.update()
    for image in sorted(unused):
        warn("it has no reference of its name, so it is not compared", image.path)
    if how.output:
        _write_page(run, names, entries, failures)
    if results:
        means = Scores(*np.mean([astuple(scores) for scores in results], axis=0).tolist())
        worst = max((scores.worst_plane_shift for scores in results), key=abs)
        mean = replace(means, worst_plane_shift=worst)
        record = {"reference": references, "image": images, "images": len(results)} | asdict(mean)
        line = mean.in_full(peaks_differ=len({scores.peak for scores in results}) > 1)
        text = "\n".join(filter(None, [f"mean of {len(results)}  {line}", how.output]))
        run.report.result(text, **record, output=how.output)


def _images_in(folder: str, other: str) -> list[Input]:
    """The images in `folder`, without those of `other`, which may lie inside it."""
    inside = Path(folder).resolve() in Path(other).resolve().parents
    return find_inputs([folder], exclude=other if inside else None)


def _compare(
    run: Run, how: Comparison, name: str, first: Path, second: Path
) -> tuple[Scores, Entry]:
    """The entry holds no pixels: a plane is read again if it is drawn."""
    with open_pair(first, second, how.reading, how.nodata) as pair:
        for each in pair:
            run.report.detail(f"{each.source.path}: {each.source.layout.describe()}")
        scores, changes = score_pair(*pair, how.settings.peak)
    has_record = how.is_page and not is_standard_stream(second)
    record = (stored_record(second) if has_record else None) or {}
    draw = partial(_draw, how, first, second)
    return scores, Entry(name, scores.in_full(), changes, record, draw)


def _draw(how: Comparison, first: Path, second: Path, number: int) -> Panels:
    with open_pair(first, second, how.reading, how.nodata) as pair:
        return draw_panels(*read_pair(*pair, number))


def _write_page(run: Run, names: list[str], entries: list[Entry], failures: dict[str, str]) -> None:
    page = render_review(" against ".join(reversed(names)), entries, failures)
    write_bytes(run.output, page.encode(errors="backslashreplace"))


def _with_names(message: str, folders: list[str], names: list[str]) -> str:
    """A page may be passed on, so it shows no absolute path. One folder may be inside the other."""
    for folder, name in sorted(zip(folders, names, strict=True), reverse=True):
        message = message.replace(str(Path(folder)), name) if folder != name else message
    return message
