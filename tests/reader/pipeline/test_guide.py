import re
from pathlib import Path

GUIDE = Path(__file__).parents[3] / "docs" / "pipelines.md"


def test_the_guides_examples_run_in_order():
    examples = re.findall(r"```python\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
    assert len(examples) >= 4
    exec("\n".join(examples), {"__name__": "guide"})
