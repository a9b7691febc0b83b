import os

import pytest

from tests.conftest import missing
from tests.vm.machine import TOOLS, boot


@pytest.fixture(scope="package")
def vm(need_tools, node_image, tmp_path_factory):
    """One booted `Machine` for all the tests here, whose engine has the node image under the same name."""
    need_tools(*TOOLS)
    if os.geteuid():
        missing("needs root to build the machine's disk")
    with boot(tmp_path_factory.mktemp("share"), [node_image]) as machine:
        yield machine
