import json

import jsonschema
import pytest
import yaml
from typer.testing import CliRunner

from testbed import load_scenario
from testbed.cli import build_app
from testbed.scenario_file import GENERATORS, TRACES, bundled, save_scenario
from workloads import plugins


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(CliRunner().invoke(build_app(), ["schema"]).stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.parametrize("name", bundled())
def test_bundled_scenarios_and_their_stored_forms_are_valid(validator, name, tmp_path):
    validator.validate(yaml.safe_load(bundled()[name].read_text(encoding="utf-8")))
    save_scenario(load_scenario(name), tmp_path)
    validator.validate(yaml.safe_load((tmp_path / "scenario.yaml").read_text(encoding="utf-8")))


def test_every_generator_and_format_is_there(validator):
    for word, package in (("generator", GENERATORS), ("format", TRACES)):
        for name in plugins.names(package):
            assert json.dumps({word: {"const": name}})[1:-1] in json.dumps(validator.schema)


@pytest.mark.parametrize(
    "change",
    [
        {"node": []},
        {"nodes": [{"name": "a", "cpu": 1}]},
        {"images": {"generator": "batch", "count": 3}},
        {"workload": {"generator": "batch"}},
        {"workload": {"generator": "batch", "count": 3, "rate": 1}},
        {"workload": [{"generator": "poisson", "count": 3, "cpu": {"normal": 1}}]},
        {"scale": {"sizes": 1}},
    ],
)
def test_mistakes_are_invalid(validator, change):
    assert not validator.is_valid(yaml.safe_load(bundled()["demo"].read_text(encoding="utf-8")) | change)
