import subprocess
import sys
from pathlib import Path

from testbed import simulate

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_agent.py"


def test_the_agent_trains_and_then_beats_random_as_a_policy(tmp_path):
    subprocess.run([sys.executable, EXAMPLE, tmp_path / "agent.npy"], check=True)
    own = simulate("demo", f"{EXAMPLE}:LinearAgent", weights=tmp_path / "agent.npy").summary
    assert own["done"] == own["tasks"]
    assert own["act"] < 0.8 * simulate("demo", "random").summary["act"]
