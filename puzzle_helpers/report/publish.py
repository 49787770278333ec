"""The committed notebooks as a site to publish and as a PDF. Nothing is executed or downloaded."""

import os
import shutil
import subprocess
from pathlib import Path

from puzzle_helpers.errors import PuzzleError
from puzzle_helpers.report import notebooks as nb
from puzzle_helpers.report.site import WHOLE, write_site
from puzzle_helpers.storage import replace_all, scratch

_COMMANDS = ("chromium", "chromium-browser", "google-chrome", "chrome", "microsoft-edge", "msedge")
_MAC_APPS = ("Chromium", "Google Chrome", "Microsoft Edge")
_FLAGS = (
    "--headless",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--use-mock-keychain",
    "--no-pdf-header-footer",
    "--generate-pdf-document-outline",
    "--virtual-time-budget=60000",  # Lets MathJax finish. The clock skips ahead when it is idle.
)


def build_site(out: Path = Path("build/site")) -> Path:
    """Render the notebooks' stored outputs, without any sentence, and return the folder."""
    if nb.is_checkout(out) or (out.exists() and not out.is_dir()):
        raise PuzzleError(f"{out}: is a file or holds the committed report; choose another folder")
    if (out / "index.html").exists() and not (out / "figures" / "results.json").exists():
        raise PuzzleError(f"{out}: has an index.html that no report wrote; choose another folder")
    notebooks = {name: nb.read(nb.source_folder() / f"{name}.ipynb") for name in nb.NAMES}
    if len(nb.results(notebooks)) < len(notebooks):
        raise PuzzleError("a notebook has no stored results; run `make report` first")
    with scratch(out) as stage:
        figures, site = stage / "figures", stage / "site"
        figures.mkdir()
        nb.write_figures(notebooks, "official", figures)
        write_site(notebooks, {}, "official", figures, site)
        ours = [*site.glob("*.html"), *site.glob("*/*")]
        moves = {new: out / new.relative_to(site) for new in ours}
        outdated = set(out.glob("figures/task[123]_*.png")) - set(moves.values())
        replace_all(moves | {old: stage / old.name for old in outdated}, stage)
    return out


def find_browser() -> str:
    """The program that `CHROMIUM` names, or else an installed Chromium, Chrome or Edge."""
    folders = ("/Applications", Path.home() / "Applications")
    apps = [f"{folder}/{app}.app/Contents/MacOS/{app}" for folder in folders for app in _MAC_APPS]
    chosen = os.environ.get("CHROMIUM")
    for found in filter(None, map(shutil.which, [chosen] if chosen else [*_COMMANDS, *apps])):
        return found
    raise PuzzleError(
        f"{f'CHROMIUM={chosen} is not a program' if chosen else 'no browser was found'}; "
        "install Chromium, Chrome or Edge, or set CHROMIUM to the path of one"
    )


def build_pdf(site: Path, pdf: Path = Path("build/report.pdf")) -> Path:
    """Print the whole of a built site, and return the PDF."""
    if not (site / WHOLE).is_file():
        raise PuzzleError(f"{site}: is not a built site; run `make site` first")
    if pdf.is_dir():
        raise PuzzleError(f"{pdf}: is a folder")
    browser = find_browser()
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox refuses root.
    with scratch(pdf.parent.resolve()) as stage:
        printed, page = stage / "report.pdf", (site / WHOLE).resolve().as_uri()
        places = [f"--user-data-dir={stage / 'profile'}", f"--print-to-pdf={printed}", page]
        command = [browser, *_FLAGS, *["--no-sandbox"] * as_root, *places]
        try:
            run = subprocess.run(command, capture_output=True, errors="replace", timeout=300)
        except subprocess.TimeoutExpired as error:
            raise PuzzleError(f"{browser} printed nothing in five minutes") from error
        if run.returncode or not printed.is_file():
            cause = run.stderr.strip().rpartition("\n")[2] or f"exit status {run.returncode}"
            raise PuzzleError(f"{browser} could not print the report: {cause}")
        printed.replace(pdf)
    return pdf
