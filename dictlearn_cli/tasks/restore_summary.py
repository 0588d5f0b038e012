"""Telling the user what was found in a restored image: fields for `--json`, and words for `-v`."""

from statistics import fmean, median, mode
from typing import Any

from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.run import Run
from dictlearn_cli.batch.selection import announce
from dictlearn_cli.io.images import Layout
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.restore.pipeline import Report, warnings_of
from dictlearn_cli.settings.warning import warn


def announce_restored(run: Run, job: Job, layout: Layout, reports: dict[int, Report]) -> None:
    """`reports` are by the number of their plane."""
    every = list(reports.values())
    fields = _fields(every)
    run.report.detail(f"{job.source}: {layout.describe()}; {_words(fields)}")
    if (share := fields.get("dictionary_share")) is not None:
        run.report.aside(f"{job.source}: the dictionary's share of the result is {share:.0%}")
    if mended := fields.get("mended_pixels"):
        run.report.aside(f"{job.source}: mended {mended:,} hot or dead pixels")
    if stripes := fields.get("stripes"):
        run.report.aside(f"{job.source}: removed stripes with an RMS of {stripes:.3g}")
    if "dust_pixels" in fields:
        found = f"{fields['dust_pixels']:,} pixels ({fields['dust_share']:.2%})"
        run.report.note(f"{job.source}: found dust and scratches on {found}")
    for warning in warnings_of(every):
        warn(warning, input_name(job.source))
    # Each file of a sequence has its own planes' reports, and lacks the sequence's first axis.
    planes, axes = layout.plane_count // len(job.files), slice(1 if job.frames else 0, None)
    for number, file in enumerate(job.files):
        own = [reports.get(at) for at in range(number * planes, (number + 1) * planes)]
        shown = _fields(list(filter(None, own))) if job.frames and all(own) else fields
        announce(run, file, "written", axes=layout.axes[axes], shape=layout.shape[axes], **shown)


def recorded_findings(report: Report) -> dict[str, Any]:
    """For an output's provenance, from which the review page of `compare` shows them."""
    noise = {"noise": report.noise.describe() | _repairs([report])} if report.noise else {}
    return noise | ({"warnings": list(report.warnings)} if report.warnings else {})


def _fields(reports: list[Report]) -> dict[str, Any]:
    """Of noise: the commonest model and each channel's median level, and what each plane showed."""
    fields: dict[str, Any] = {"warnings": warnings_of(reports)} | _repairs(reports)
    if shares := [share for report in reports for share in report.dictionary_shares]:
        fields["dictionary_share"] = fmean(shares)
    if searched := sum(report.searched for report in reports):
        dust = sum(report.dust for report in reports)
        fields |= {"dust_pixels": dust, "dust_share": dust / searched}
    if fluxes := [report.flux for report in reports if report.flux]:
        fields |= sum(fluxes[1:], fluxes[0]).describe()
    if not (planes := [_noise_of(report) for report in reports if report.noise]):
        return {"missing": sum(report.missing for report in reports)} | fields
    levels = zip(*(plane["sigma"] for plane in planes), strict=True)
    return {
        "model": mode(plane["model"] for plane in planes),
        "sigma": [median(channel) for channel in levels],
        "noise": planes,
        "stack": any(report.with_neighbours for report in reports),
    } | fields


def _repairs(reports: list[Report]) -> dict[str, Any]:
    """The pixels that were mended in all planes, and the strongest stripes that were removed."""
    fields = {
        "mended_pixels": sum(report.mended_pixels for report in reports),
        "stripes": max(report.stripes for report in reports),
    }
    return {key: value for key, value in fields.items() if value}


def _noise_of(report: Report) -> dict[str, Any]:
    assert report.noise is not None
    fields = report.noise.describe() | {
        "doubts": list(report.warnings),
        "hot_pixels": report.hot_pixels,
        "stack": report.with_neighbours,
    }
    return {key: value for key, value in fields.items() if value} | _repairs([report])


def _words(fields: dict[str, Any]) -> str:
    if "missing" in fields:
        return f"{fields['missing']} pixels missing"
    words = f"{fields['model']} noise, sigma {', '.join(f'{at:.4g}' for at in fields['sigma'])}"
    if "flux_ratio" in fields:
        words += (
            f"; flux x{fields['flux_ratio']:.3f}, as {fields['flux_left']:.1%} had left through "
            f"the borders and {fields['flux_entered']:.1%} had come in"
        )
    if len(fields["noise"]) > 1:
        words += "; neighbouring planes together" if fields["stack"] else "; each alone"
    return words
