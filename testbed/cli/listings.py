"""The commands that list what is built in."""

import inspect


def _first_line(thing: object) -> str:
    return (inspect.getdoc(thing) or "").partition("\n")[0]


def policies() -> None:
    """List the policies and the eviction rules."""
    from controller import strategy
    from controller.policy import Policy
    from node_agent import rules
    from workloads import plugins

    print("Policies (--policy)")
    for name in plugins.names(strategy.PACKAGE):
        print(f"  {name:<18}{_first_line(plugins.find(strategy.PACKAGE, name, Policy, 'policy'))}")
    print("\nEviction rules (--eviction)")
    for name in plugins.names(rules.PACKAGE):
        print(f"  {name:<18}{_first_line(rules.find_rule(name))}")


def scenarios() -> None:
    """List the bundled scenarios."""
    from testbed.scenario_file import BUNDLED, bundled
    from testbed.yaml_file import Document

    for name, path in bundled().items():
        print(f"{name:<18}{Document.read(path).data.get('description', '')}")
    print(f"\nTo start from one, copy it from {BUNDLED}")
