import os

import pytest

from node_agent.runtime.image import locate, resolve_user
from node_agent.runtime.spec import StartError

PASSWD = "root:x:0:0::/root:/bin/sh\nbroken line\napp:x:1000:2000::/home/app:/bin/sh\n"
GROUP = "video:x:44:other,app\nstaff:x:50:\n"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root/etc").mkdir(parents=True)
    return tmp_path / "root"


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("", (0, 0, [], "/root")),
        ("app", (1000, 2000, [44], "/home/app")),
        ("1000", (1000, 2000, [44], "/home/app")),
        ("app:staff", (1000, 50, [], "/home/app")),
        ("7", (7, 0, [], "/")),
        ("7:8", (7, 8, [], "/")),
    ],
)
def test_user_field(root, field, expected):
    (root / "etc/passwd").write_text(PASSWD)
    (root / "etc/group").write_text(GROUP)
    user = resolve_user(root, field)
    assert (user.uid, user.gid, list(user.groups), user.home) == expected


@pytest.mark.parametrize(
    ("field", "word"), [("ghost", "ghost"), ("0:ghosts", "ghosts"), ("4294967296", "42")]
)
def test_unknown_user_or_group_is_named(root, field, word):
    with pytest.raises(StartError, match=word):
        resolve_user(root, field)


@pytest.mark.parametrize("absolute", [True, False])
def test_link_cannot_lead_out_of_the_root(root, absolute):
    outside = root.parent / "outside"
    outside.write_text(PASSWD)
    (root / "etc/passwd").symlink_to(outside if absolute else "../../outside")
    with pytest.raises(StartError, match="app"):
        resolve_user(root, "app")


def test_links_resolve_inside_the_root(root):
    (root / "etc/a").symlink_to("/../b")
    (root / "b").symlink_to("c/d")
    assert locate(root, "/etc/./a/../e") == root / "c/e"


def test_loop_of_links(root):
    (root / "etc/passwd").symlink_to("passwd")
    with pytest.raises(StartError, match="loop"):
        resolve_user(root, "")


def test_pipe_for_passwd_does_not_hang(root):
    os.mkfifo(root / "etc/passwd")
    assert resolve_user(root, "5").uid == 5
