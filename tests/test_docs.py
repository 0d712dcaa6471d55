import re
from pathlib import Path

from ruamel.yaml import YAML

from recspark.cli import main
from recspark.evaluation.metrics import FORMULAS
from recspark.runner.config import Config
from recspark.runner.loading import load_config

ROOT = Path(__file__).parent.parent


def test_the_model_reference_is_current(capsys):
    assert main(["models"]) == 0
    assert capsys.readouterr().out == (ROOT / "docs/model-reference.md").read_text(), "run: make reference"


def test_every_metric_and_key_is_documented():
    for page, names in {"metrics.md": FORMULAS, "config.md": Config.model_fields}.items():
        text = (ROOT / "docs" / page).read_text()
        assert [name for name in names if f"| `{name}` |" not in text] == []


def test_every_yaml_example_is_a_valid_config():
    rest = {"output": "out", "datasets": [{"name": "d", "path": "p"}], "models": {"bias": {}}}
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    examples = re.findall(r"```yaml\n(.*?)```", pages, re.DOTALL)
    examples = [example for example in examples if "my_models" not in example]  # see runner/test_custom.py
    assert examples
    for example in examples:
        assert load_config(rest | YAML(typ="safe").load(example)).grids
