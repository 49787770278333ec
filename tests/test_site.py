"""The site and the PDF of the committed notebooks, in a real browser."""

import base64
import json
import re
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from browser import PHONE, middle, settle, swipe
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from scipy.interpolate import RegularGridInterpolator
from scipy.special import expit

from puzzle_helpers import PuzzleError
from puzzle_helpers.essay import KEY, PLOTLY
from puzzle_helpers.plots import live, style
from puzzle_helpers.report import notebooks as nb
from puzzle_helpers.report.publish import build_pdf, build_site
from puzzle_helpers.report.site import write_site

pytest_plugins = ["browser"]
pytestmark = pytest.mark.slow
NOTEBOOKS = {name: nb.read(nb.source_folder() / f"{name}.ipynb") for name in nb.NAMES}
FIGURES = {
    details["figure"]: details
    for notebook in NOTEBOOKS.values()
    for _, details in nb.marked(notebook, "figure")
}
ODD_NAMES = (
    "<img src=x onerror=alert(1)>",
    "$\\frac$ _色",
    "a_feature_with_a_name_of_forty_one_letters",
)
SENTENCES = [f"Made-up <b>sentence</b> {row}" for row in range(60)]
ODD_LABELS = np.random.default_rng(0).integers(2, size=(30, 3))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build_site(tmp_path_factory.mktemp("host") / "any" / "path")


@pytest.fixture(scope="module")
def odd_site(site, tmp_path_factory):
    """A report on another puzzle, with awkward names, sentences, and each kind of plain output."""
    points = np.random.default_rng(0).normal(size=(30, 3))
    plot = live.space(points, ODD_LABELS, ODD_NAMES, ODD_NAMES[0], rows=2 * np.arange(30))
    details = {"figure": "task2_pca_3d", "label": "Figure 1.1", "caption": ODD_NAMES[0]}
    results = {"accuracy": dict.fromkeys(ODD_NAMES, 1.0), "hidden": [ODD_NAMES[0]]}

    def shown(data, **marks):
        return new_output("display_data", data, metadata={KEY: marks})

    notice = shown({"text/html": '<p class="notice">Take care</p>'})
    outputs = [
        shown({"text/html": pd.DataFrame(np.eye(3), ODD_NAMES, ODD_NAMES).to_html()}),
        shown({"text/plain": ODD_NAMES[0]}),
        new_output("stream", text=ODD_NAMES[1]),
        shown({"text/latex": "$\\displaystyle |x|^{1.5} < 1$"}),
        shown({PLOTLY: json.loads(plot.to_json())}, **details),
        shown({"text/plain": "invisible"}, results=results),
    ]
    cells = [
        new_markdown_cell("# Which?"),
        new_code_cell("size = 3", metadata={"tags": ["parameters"]}),
        new_code_cell("load()", metadata={"tags": ["folded"]}, outputs=[notice]),
        new_markdown_cell("## A section"),
        new_code_cell("idea()", outputs=outputs),
        new_code_cell("draw()", metadata={"tags": ["folded"]}),
        new_markdown_cell("## Appendix: more"),
    ]
    out = tmp_path_factory.mktemp("odd")
    notebooks = {"task1_lda": new_notebook(cells=cells)}
    write_site(notebooks, {"train": SENTENCES}, "custom", site / "figures", out)
    return out


@pytest.fixture
def figure(site, visit):
    def open_figure(name, **device):
        chapter = next(each for each in nb.NAMES if each[:5] == name[:5])
        return visit(site / f"{chapter}.html", **device).locator(f"#{name}")

    return open_figure


def numbers(text):
    return [float(each.replace("−", "-")) for each in re.findall(r"[−+]?\d+(?:\.\d+)?", text)]


def press(widget, name):
    widget.get_by_role("button", name=name, exact=True).click()
    widget.page.evaluate("new Promise(done => setTimeout(done))")


def test_a_rebuild_needs_no_torch_and_keeps_what_is_not_ours(site, tmp_path):
    out = shutil.copytree(site, tmp_path / "site")
    mine = [out / "CNAME", out / "figures" / "mine.png", out / "assets" / "mine.css"]
    for path in [*mine, out / "figures" / "task1_outdated.png"]:
        path.touch()
    script = (
        "import sys, pathlib; from puzzle_helpers.report.publish import build_site\n"
        "build_site(pathlib.Path(sys.argv[1])); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, out], check=True)
    assert all(path.exists() for path in mine)
    assert {path.stem for path in out.glob("figures/task*")} == set(FIGURES)


def test_somebody_elses_site_is_not_overwritten(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(PuzzleError, match="no report wrote"):
        build_site(tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"


def test_no_official_sentence_is_published(site, official_folder):
    records = [path.read_text("utf-8") for path in official_folder.rglob("*.jsonl")]
    texts = [json.loads(line)["text"] for each in records for line in each.splitlines()]
    pages = "".join(path.read_text("utf-8") for path in site.glob("*.html"))
    # Only the letters are compared, so that no escaping or wrapping can hide a sentence.
    pages = re.sub(r"[\w+/=]{200,}|\\u003cbr\\u003e|\\u\w{4}|&#?\w+;", "", pages)
    letters = partial(re.sub, "[^A-Za-z]", "")
    published = letters(pages)
    assert texts and not [text for text in texts if letters(text) in published]


def test_the_site_works_under_a_path_on_a_server(site, visit):
    handler = partial(SimpleHTTPRequestHandler, directory=site.parents[1])
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = visit(f"http://127.0.0.1:{server.server_port}/any/path/")
        page.get_by_role("link", name="Task 2", exact=True).click()
        page.wait_for_url("**/any/path/task2_pca.html")
        settle(page)
        server.shutdown()
    assert page.locator("#task2_pca_3d canvas").first.is_visible()


@pytest.mark.parametrize("device", [{}, PHONE], ids=["desktop", "phone"])
@pytest.mark.parametrize("name", ["report", *nb.NAMES])
def test_a_page_is_whole_and_legible_or_plainly_scrollable(site, visit, name, device):
    page = visit(site / f"{name}.html", **device)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    drawn = page.locator("figure[id]").evaluate_all("all => all.map(figure => figure.id)")
    assert drawn == [each for each in FIGURES if name == "report" or each[:5] == name[:5]]
    scales = (
        "all => all.map(img => img.naturalWidth && img.width / Math.min(img.naturalWidth, 1100))"
    )
    assert min(page.locator("main img:visible").evaluate_all(scales)) > 0.6
    cut = (
        "all => all.filter(e => e.scrollWidth > e.clientWidth + 1 && !e.matches('.scrolls')).length"
    )
    assert page.locator(":is(table, pre, .still, .MathJax_Display):visible").evaluate_all(cut) == 0
    prose = page.locator(".tex2jax_process").all_inner_texts()
    assert not re.search(r"\$\S|\\[a-z]+\{", "".join(prose)) and page.locator(".MathJax").count()
    assert page.locator("details[open], .MathJax_Error, .merror, .noError").count() == 0
    assert page.locator(".MathJax[tabindex='0']").count() == 0
    for link in page.locator("a[href]:not([href^=http], [href^='#'])").all():
        assert (site / link.get_attribute("href").split("#")[0]).exists()


def test_the_front_page_tells_only_when_asked(site, visit):
    page, results = visit(site / "index.html"), nb.results(NOTEBOOKS)["task1"]
    assert page.locator(".features li").all_inner_texts() == list(results["accuracy"])
    assert page.locator("main :is(img, table, .answer, .hint p):visible").count() == 0
    tasks = page.locator(".task")
    assert results["hidden"][0] not in "".join(tasks.all_inner_texts()) and tasks.count() == 3
    for task in tasks.all():
        assert task.locator(".hint").count() == 3
        task.get_by_text("Show the answer").click()
        assert task.locator(".answer img:visible").evaluate("img => img.naturalWidth")
    assert results["hidden"][0] in tasks.first.inner_text()


def test_another_puzzles_front_page_has_its_names_and_headlines(odd_site, visit):
    page = visit(odd_site / "index.html", **PHONE)
    assert page.locator(".features li").all_inner_texts() == list(ODD_NAMES)
    assert page.locator(".hint").count() == 2 and not page.locator("table").is_visible()
    page.get_by_text("Show the answer").click()
    assert page.locator("td").all_inner_texts() == [ODD_NAMES[0]]


def test_ideas_are_shown_and_the_set_up_is_one_fold(odd_site, visit):
    page = visit(odd_site / "task1_lda.html")
    assert page.locator("summary").all_inner_texts() == ["Set-up", "Code"]
    words = ("Take care", "idea()", "size = 3", "load()", "draw()", "invisible")
    assert [word for word in words if word in page.inner_text("main")] == list(words[:2])
    page.get_by_text("Set-up").click()
    assert [word for word in words if word in page.inner_text("main")] == list(words[:4])
    assert page.locator(".contents .appendix li").all_inner_texts() == ["Appendix: more"]


def test_names_stay_text_and_only_maths_is_typeset(odd_site, visit):
    page = visit(odd_site / "task1_lda.html", **PHONE)
    assert page.locator("tbody th").all_inner_texts() == list(ODD_NAMES)
    assert page.locator("pre.printed").all_inner_texts() == list(ODD_NAMES[:2])
    assert page.locator(".MathJax").count() == page.locator("main img").count() == 1
    for name in ODD_NAMES:
        page.locator("select").select_option(label=name)
        entries = page.locator(".widget > div > .legend span")
        assert entries.all_inner_texts() == [f"with {name}", f"without {name}"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_cloud_recolours_by_keyboard_and_knows_its_sentences(odd_site, visit):
    page = visit(odd_site / "task1_lda.html")
    page.locator("select").press("ArrowDown")
    colors = "[...document.querySelector('.plotly-plot')._fullData[0].marker.color].join('')"
    page.wait_for_function(f"{colors} == '{''.join(map(str, ODD_LABELS[:, 1]))}'")
    texts = page.locator(".plotly-plot").evaluate("plot => plot.data[0].text.map(plainText)")
    assert texts == SENTENCES[::2]


def test_back_returns_to_the_same_place_and_folds(site, visit):
    page = visit(site / "task1_lda.html", **PHONE)
    page.get_by_text("Show all code").tap()
    picture = page.locator("figure:not(.live) .still").last
    x, y = middle(picture)
    state = "[scrollY, document.querySelectorAll('details:not([open])').length]"
    before = page.evaluate(state)
    page.touchscreen.tap(x, y)
    enlarged = page.locator("dialog img").bounding_box()
    assert enlarged["width"] > 1.3 * picture.locator("img").bounding_box()["width"]
    page.go_back()
    page.locator("dialog").wait_for(state="hidden")
    assert page.evaluate(state) == before and before[0] > 0 == before[1]
    page.goto((site / "index.html").as_uri())
    settle(page)
    page.go_back()
    settle(page)
    assert page.evaluate(state) == pytest.approx(before, rel=0.02)


@pytest.mark.parametrize("name", ["task2_pca_3d", "task2_rule", "task3_spiral"])
def test_the_wheel_and_a_swipe_scroll_past_a_figure(figure, name):
    surface = figure(name, **PHONE).locator(".plotly-plot, .board svg")
    page = surface.page
    page.locator(".handle").evaluate_all("all => all.forEach(handle => handle.style.left = 0)")
    page.mouse.move(*middle(surface))
    start = page.evaluate("scrollY")
    page.mouse.wheel(0, 200)
    page.wait_for_function(f"scrollY > {start + 190}")
    swipe(surface, 0, -200)
    assert page.evaluate("scrollY") > start + 100


def test_a_cloud_turns_by_mouse_finger_and_keyboard_and_resets(figure):
    cloud = figure("task2_pca_3d", has_touch=True)
    page, plot = cloud.page, cloud.locator(".plotly-plot")

    def drag():
        x, y = middle(plot)
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 120, y, steps=4)
        page.mouse.up()

    def by_keyboard():
        cloud.locator("select").press("Tab")
        page.keyboard.press("PageUp")

    layout = "document.querySelector('#task2_pca_3d .plotly-plot')._fullLayout"
    eye = f"{layout}.scene._scene.getCamera().eye.x"
    moved = f"Math.abs({eye} - {page.evaluate(eye)})"
    for turn in (drag, partial(swipe, plot, 120, 0), by_keyboard):
        turn()
        page.wait_for_function(f"{moved} > 1e-3")
        press(cloud, "Reset")
        page.wait_for_function(f"{moved} < 1e-4")


def test_the_slider_turns_the_spiral(figure):
    spiral = figure("task3_spiral")
    first = partial(spiral.locator(".plotly-plot").evaluate, "plot => plot._fullData[1].x[0]")
    start, slider = first(), spiral.get_by_role("slider")
    slider.fill(str(int(slider.get_attribute("max")) // 2))
    assert slider.get_attribute("aria-valuetext") == "180°"
    assert first() == pytest.approx(-start, abs=1e-3)
    press(spiral, "Reset")
    assert first() == pytest.approx(start)


def test_the_plane_agrees_with_numpy_by_mouse_finger_and_keyboard(figure):
    plane, data = figure("task2_rule", has_touch=True), FIGURES["task2_rule"]["play"]
    grids, hinges, reach = np.array(data["logits"]), np.array(data["hinges"]), data["reach"]
    ticks = np.linspace(-reach, reach, grids.shape[1])
    logits_at = RegularGridInterpolator((ticks, ticks), grids.T)
    own, sliders = data["features"].index(data["feature"]), plane.get_by_role("slider").all()

    def agrees_at(point):
        shown = np.array([float(slider.input_value()) for slider in sliders])
        assert shown == pytest.approx(point, abs=0.051)
        (logits,), inputs = logits_at(shown), hinges[:, :2] @ shown + hinges[:, 2]
        lit = plane.locator(".hinge").evaluate_all("all => all.map(h => h.matches('.on'))")
        assert ((inputs > 0) == lit)[np.abs(inputs) > 1e-9].all()
        chances = numbers(" ".join(plane.locator(".gauge b").all_inner_texts()))
        assert chances == pytest.approx(100 * expit(logits), abs=0.51)
        votes = np.maximum(inputs, 0) @ hinges[:, 3]
        sums = [sum(lit), len(lit), votes, logits[own] - votes, logits[own]]
        assert numbers(plane.get_by_role("status").inner_text()) == pytest.approx(sums, abs=0.051)
        says = plane.locator(".verdict b").inner_text().endswith("yes")
        # The picture under the ring says the same: the shading, and each hinge's side.
        under = """(marks, ring) => marks.map(mark => mark.isPointInFill(
            new DOMPoint(ring.x + ring.width / 2, ring.y + ring.height / 2)
                .matrixTransform(mark.getScreenCTM().inverse())))"""
        ring = plane.locator(".handle").bounding_box()
        shaded, *sides = plane.locator(".region, .hinge").evaluate_all(under, ring)
        assert ((inputs > 0) == sides)[np.abs(inputs) > 0.05].all()
        assert says == (logits[own] > 0) and (shaded == says or abs(logits[own]) < 0.5)
        return says

    mouse, unit = plane.page.mouse, plane.locator(".board").bounding_box()["width"] / (2 * reach)
    answers = set()
    for point in [(-1.9, 0.7), (0.8, -2.2), (2.0, 2.0), (-0.2, -0.4)]:
        x, y = middle(plane.locator(".board"))
        mouse.move(x, y)
        mouse.down()
        mouse.move(x + unit * point[0], y - unit * point[1])
        answers.add(agrees_at(point))
        mouse.up()
    assert answers == {True, False}
    swipe(plane.locator(".handle"), unit, -unit)
    agrees_at((0.8, 0.6))
    for _ in range(4):
        sliders[1].press("ArrowRight")
    agrees_at((0.8, 0.8))
    press(plane, "Twice as loud")
    agrees_at((1.6, 1.6))
    paint = "mark => getComputedStyle(mark).fill"
    for marks, color in {".yes": style.YES, ".no": style.NO, ".region": style.PALE_YES}.items():
        fill = plane.locator(f"svg {marks}").first.evaluate(paint)
        assert numbers(fill) == list(bytes.fromhex(color[1:]))


def test_scrubbing_shows_each_frame_of_training(figure):
    growth = figure("task3_growth", reduced_motion="reduce")
    data, slider = FIGURES["task3_growth"]["play"], growth.get_by_role("slider")
    dots = growth.locator(".moving > *")
    assert dots.evaluate_all("all => all.map(dot => +dot.matches('.yes'))") == data["labels"]
    for frame in data["frames"]:
        assert slider.get_attribute("aria-valuetext") == str(frame["step"])
        scores = [100 * frame[key] for key in ("model", "linear", "quadratic")]
        assert numbers(growth.locator(".scores").inner_text()) == pytest.approx(scores, abs=0.51)
        pixels = dots.evaluate_all("all => all.map(dot => [dot.getCTM().e, dot.getCTM().f])")
        points = (np.array(pixels) / growth.locator(".board").bounding_box()["width"] - 0.5) * 6.6
        assert points * [1, -1] == pytest.approx(np.array(frame["points"]), abs=0.02)
        slider.press("ArrowRight")
    press(growth, "Reset")
    assert slider.input_value() == "0"
    slider.fill(str(len(data["frames"]) - 3))
    press(growth, "Play")
    growth.get_by_role("button", name="Play").wait_for()  # It says Pause until the end.
    assert slider.input_value() == slider.get_attribute("max")


def test_any_share_changes_the_answer_as_the_model_does(figure):
    shares, data = figure("task3_stripes", **PHONE), FIGURES["task3_stripes"]["play"]
    bits, boxes = np.array(data["bits"]), shares.get_by_role("checkbox").all()
    for number, box in enumerate(boxes):
        (box.tap, box.click, partial(box.press, "Space"))[number % 3]()
        bits[number] ^= 1
        logit, text = data["logits"][bits.sum()], shares.get_by_role("status").inner_text()
        assert numbers(text) == pytest.approx([bits.sum(), len(bits), logit], abs=0.051)
        assert text.startswith(f"{data['feature']}: {'yes' if logit > 0 else 'no'}")
    press(shares, "Reset")
    assert [box.is_checked() for box in boxes] == data["bits"]


def test_without_scripts_the_stills_are_shown(site, visit):
    page = visit(site / "task3_warp.html", java_script_enabled=False)
    assert page.locator("figure img:visible").count() == page.locator("figure").count() > 0


def test_a_printed_chapter_has_stills_whole_code_and_no_controls(site, visit):
    page = visit(site / "task3_warp.html", viewport={"width": 670, "height": 900})  # A4's text
    page.get_by_text("Show all code").click()
    page.emulate_media(media="print")
    assert page.locator("figure img:visible").count() == page.locator("figure").count()
    assert page.locator(":is(input, select, canvas, summary, nav, #all-code):visible").count() == 0
    cut = "all => all.filter(box => box.scrollWidth > 670).length"
    assert page.locator("main, pre, table").evaluate_all(cut) == 0


@pytest.mark.usefixtures("browser")
def test_the_pdf_has_every_figure_and_typeset_maths_and_no_local_link(site, tmp_path):
    pdf = build_pdf(site, tmp_path / "a folder" / "report.pdf").read_bytes()
    printed = re.findall(rb"/Subtype /Image\s+/Width (\d+)\s+/Height (\d+)", pdf)
    for notebook in NOTEBOOKS.values():
        for output, _ in nb.marked(notebook, "figure"):
            size = np.frombuffer(base64.b64decode(output.data["image/png"])[16:24], ">u4")
            assert tuple(b"%d" % side for side in size) in printed
    assert b"STIXMathJax" in pdf and b"file://" not in pdf


@pytest.mark.parametrize(
    ("program", "message"), [("nothing", "install Chromium"), ("false", "could not print")]
)
def test_without_a_working_browser_the_old_pdf_stays(site, tmp_path, monkeypatch, program, message):
    monkeypatch.setenv("CHROMIUM", program)
    (pdf := tmp_path / "report.pdf").write_text("old")
    with pytest.raises(PuzzleError, match=message):
        build_pdf(site, pdf)
    assert pdf.read_text() == "old"
