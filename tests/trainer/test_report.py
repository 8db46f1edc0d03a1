"""The page of `evaluate --html`, in a real browser."""

import json

import pytest
from playwright.sync_api import sync_playwright

from support.cli import run
from support.folders import message, sorted_mail, write, write_mboxes
from support.servers import program

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"
MARKUP = "<i onclick=x>Tom & 'Jerry'"


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The page and the JSON of one evaluation, of mail with one message in the wrong folder."""
    directory = tmp_path_factory.mktemp("report")
    folders = sorted_mail(30)
    folders[MARKUP] = folders.pop("technical")
    stray = message("billing", 99).replace(b"Subject:", b"Subject: </table><script>x()</script>")
    folders["shipping"].append(stray)
    options = ["--folds", 3, "--method", "weighted,tree", "--json", "--html", "page.html"]
    done = run("evaluate", write_mboxes(directory / "mail", folders), *options, cwd=directory)
    return directory / "page.html", json.loads(done.stdout)


@pytest.fixture
def visit(browser):
    """Opens a page, which must raise no error and ask for nothing but itself."""
    events, opened = [], []

    def open_page(path, **options):
        page = browser.new_page(**options)
        page.set_default_timeout(120_000)
        page.on("request", lambda request: events.append(request.url))
        page.on("console", events.append)
        page.on("pageerror", events.append)
        opened.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield open_page
    assert events == opened


def test_the_page_shows_the_figures_rules_and_confusions_without_its_script(visit, report):
    path, figures = report
    page = visit(path, java_script_enabled=False)
    assert f"{figures['coverage']:.1%}" in page.inner_text("h1")
    assert page.inner_text("#accuracy") == f"{figures['accuracy']:.1%}"
    assert page.locator("svg polyline").count() == page.locator("#methods tbody tr").count() == 2
    assert page.inner_text("#confusions tbody tr").split() == ["shipping", "billing", "1"]
    assert "invoice" in page.locator("#rules article", has_text="billing").inner_text()


def test_the_misfiled_message_is_found_and_text_from_mail_stays_text(visit, report):
    page = visit(report[0])
    (row,) = page.locator("#misfiled tbody tr").all_inner_texts()
    assert row.startswith("</table><script>x()</script>")
    assert "<billing.99@example.net>" in row
    assert MARKUP in page.locator("#folders tbody th").all_inner_texts()
    assert page.locator("script").count() == 1


def test_the_slider_follows_the_curve(visit, report):
    path, figures = report
    page = visit(path)
    assert page.inner_text("#limit-shown") == "0.8"
    for key, point in (("End", figures["curve"][-1]), ("Home", figures["curve"][0])):
        page.press("#limit", key)
        assert float(page.inner_text("#limit-shown")) == point["min_confidence"]
        assert f"{1 - point['coverage']:.1%}" in page.inner_text("#inbox")


def test_many_folders_unfold_sort_and_fit_a_phone(visit, tmp_path):
    folders = {f"folder {n:02}": [message("jobs", n * 99 + k) for k in range(n)] for n in range(26)}
    write_mboxes(tmp_path / "mail", folders)
    write(tmp_path / "rules/a.rules", b'salary -> "folder 03" @ 0.5\n')
    run("evaluate", "mail", "--rules", "rules", "--html", "page.html", cwd=tmp_path)
    page = visit(tmp_path / "page.html", viewport={"width": 360, "height": 640})
    names = page.locator("#folders tbody th:visible")
    assert "leave all of your mail in the inbox" in page.inner_text("h1")
    assert (names.count(), names.first.inner_text()) == (12, "folder 25")
    page.click("#folders .more")
    page.click("#folders button:text('Messages')")
    assert (names.count(), names.first.inner_text()) == (25, "folder 01")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_long_folder_name_does_not_push_the_figures_out_of_sight(visit, tmp_path):
    name = "Customers_2019_" * 10
    write_mboxes(tmp_path / "mail", sorted_mail(3) | {name: [message("jobs", 0)]})
    write(tmp_path / "rules/a.rules", f"* -> {name}\n".encode())
    run("evaluate", "mail", "--rules", "rules", "--html", "page.html", cwd=tmp_path)
    page = visit(tmp_path / "page.html")
    assert page.locator(".panel").evaluate_all("p => p.every(e => e.scrollWidth <= e.clientWidth)")
