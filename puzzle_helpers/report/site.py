"""The executed notebooks as a small site that works from `file://` with no network."""

import base64
import copy
import re
import shutil
import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from bs4 import BeautifulSoup
from jinja2 import Environment, FileSystemLoader
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers.python import PythonLexer

from puzzle_helpers.essay import KEY, PLOTLY
from puzzle_helpers.report.headlines import headlines
from puzzle_helpers.report.notebooks import results, tags

TEMPLATES = Path(__file__).with_name("templates")
WHOLE = "report.html"  # every chapter on one page, for printing
_FOLDED = {"folded", "parameters", "injected-parameters"}


def write_site(
    notebooks: Mapping[str, NotebookNode],
    sentences: Mapping[str, Sequence[str]],
    kind: str,
    figures: Path,
    site: Path,
) -> None:
    """`sentences` holds each split's texts, for hovering. They go nowhere but these pages."""
    shutil.copytree(figures, site / "figures")
    _copy_assets(site / "assets")
    found = results(notebooks)
    chapters = [_chapter(name, notebook, found) for name, notebook in notebooks.items()]
    jinja = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True)
    jinja.filters["live"] = lambda plot: _with_sentences(plot, sentences)
    jinja.globals.update(chapters=chapters, results=found, kind=kind, KEY=KEY, PLOTLY=PLOTLY)
    front, whole = (jinja.get_template(f"{name}.html.j2").render() for name in ("front", "whole"))
    # A link to another page would be printed as a path on the author's disk.
    whole = re.sub(rf'<a href="({"|".join(notebooks)})\.html[^"]*"', r'<a href="#\1"', whole)
    pages = {"index.html": front, WHOLE: whole}
    for chapter in chapters:
        pages[chapter["page"]] = jinja.get_template("chapter.html.j2").render(chapter=chapter)
    for name, page in pages.items():
        (site / name).write_text(page, encoding="utf-8")


def _chapter(name: str, notebook: NotebookNode, found: Mapping[str, Any]) -> dict[str, Any]:
    """The cells as HTML, split at the first section, and what other pages say of the chapter."""
    cells, sections, title, answer, start = list[dict[str, Any]](), [], "", "", None
    lexer, formatter = PythonLexer(), HtmlFormatter()
    for cell in notebook.cells:
        if cell.cell_type == "code" and cell.source.strip():
            code, folded = highlight(cell.source, lexer, formatter), _FOLDED & set(tags(cell))
            cells.append({"code": code, "folded": bool(folded), "outputs": cell.outputs})
        elif cell.cell_type == "markdown" and "navigation" not in tags(cell):
            soup = _prose(cell)
            title = title or (soup.h1.get_text() if soup.h1 else "")
            answer = str(soup) if "answer" in tags(cell) else answer
            sections += [(heading["id"], heading.get_text()) for heading in soup.select("h2[id]")]
            start = len(cells) if sections and start is None else start
            cells.append({"prose": str(soup), "answer": "answer" in tags(cell)})
    task, opening = name.split("_")[0], cells[:start]
    return {
        "name": name,
        "page": f"{name}.html",
        "title": title or name,
        "sections": sections,
        "opening": opening,
        "body": cells[len(opening) :],
        "answer": answer,
        "headlines": headlines({task: found.get(task, {})}),
    }


def _prose(cell: NotebookNode) -> BeautifulSoup:
    """Markdown as HTML, linked to the site's own pages and figures."""
    source = re.sub(r"attachment:(task\d_\w+\.png)", r"figures/\1", cell.source)
    renderer = IPythonRenderer(escape=False, attachments=cell.get("attachments"))
    soup = BeautifulSoup(MarkdownWithMath(renderer).render(source), "html.parser")
    for anchor in soup.select("a.anchor-link"):
        anchor.decompose()
    for link in soup.select("a[href]"):
        if "://" not in (address := str(link["href"])):
            link["href"] = address.replace(".ipynb", ".html")
    return soup


def _with_sentences(plot: Any, sentences: Mapping[str, Sequence[str]]) -> Any:
    plot = copy.deepcopy(plot)
    for trace in plot["data"]:
        if texts := sentences.get(trace.get("meta", {}).get("split")):
            packed = trace["customdata"]
            rows = np.frombuffer(base64.b64decode(packed["bdata"]), packed["dtype"])
            lines = (textwrap.wrap(texts[row], 40, max_lines=8) for row in rows)
            trace["text"] = ["<br>".join(escape(line, quote=False) for line in t) for t in lines]
            trace["hovertemplate"] = "%{text}<extra></extra>"
    return plot


def _copy_assets(assets: Path) -> None:
    """Our style and scripts, and plotly.js and MathJax out of the installed packages."""

    def package(name: str) -> Path:
        return Path(getattr(find_spec(name), "origin", "")).parent

    shutil.copytree(TEMPLATES / "assets", assets)
    unused = shutil.ignore_patterns("localization", "a11y", "SVG", "MathML", "mhchem*")
    shutil.copytree(package("jupyter_server_mathjax") / "static", assets / "mathjax", ignore=unused)
    shutil.copy(package("plotly") / "package_data" / "plotly.min.js", assets)
    (assets / "code.css").write_text(HtmlFormatter(style="default").get_style_defs(".highlight"))
