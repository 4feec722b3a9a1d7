import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs"
PAGES = [DOCS / "pipelines.md", *sorted(DOCS.glob("input/*.md"))]
OPTIONAL = {"accelerate", "datasets", "jax", "lightning", "pandas", "torch", "transformers"}


def examples(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    code = examples(page)
    for module in OPTIONAL.intersection(re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE)):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "guide"}
    try:
        exec(code, names)
    finally:
        names.clear()  # which stops the iterators that it left running


def test_links_lead_somewhere():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
